# Runs a DejaGnu script of GNU as without its tests, and prints each dump test that it asks for:
# its file, the assembler's flags and its further options, with tabs between them.
#
# The arguments are the script, the target's triplet, and pairs of a name and a value. A name in
# capitals is a program or its flags. Any other is a question about the target.

set facts [lassign $argv script target_triplet]
set srcdir [file dirname [file dirname $script]]
set subdir [file tail [file dirname $script]]
set objdir [pwd]
set base_dir [pwd]
set target_alias $target_triplet
set runtests {}
set verbose 0
set comp_output {}
foreach name {ASFLAGS NMFLAGS OBJDUMPFLAGS READELFFLAGS LDFLAGS} {
    set $name {}
}
foreach {name value} $facts {
    if {[string is upper $name]} {
        set $name $value
    } else {
        interp alias {} $name {} expr $value
    }
}

proc istarget {{pattern *}} {
    return [string match $pattern $::target_triplet]
}

proc runtest_file_p {args} {
    return 1
}

proc gas_host_run {command redirection} {
    set failed [catch {exec sh -c "$command 2>&1"} output]
    return [list $failed $output]
}

proc run_dump_test {name {options {}}} {
    if {![string match */* $name]} {
        set name $::srcdir/$::subdir/$name
    }
    set fields [list opwatch $name.d $::ASFLAGS]
    foreach option $options {
        lappend fields "[lindex $option 0]: [lindex $option 1]"
    }
    puts [join $fields \t]
}

proc run_dump_tests {files {options {}}} {
    foreach file $files {
        run_dump_test [file rootname $file] $options
    }
}

# A loop that reads a tool's output ends at once.
proc expect {args} {
    return -code break
}

# All other kinds of test do nothing.
proc unknown {args} {
    return 0
}

source $script
