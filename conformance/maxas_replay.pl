# Stands in for maxas's test mode. It prints the grades that grades.tsv records for
# this commit, and passes every other instruction.
use strict;
use warnings;
no warnings 'portable';

my ($test, $all, $path) = @ARGV;
die "usage: $0 --test --all FILE\n" unless @ARGV == 3 && "$test $all" eq '--test --all';

my (%grades, @reuse, @lines);
open my $table, '<', 'grades.tsv' or die "grades.tsv: $!\n";
while (<$table>) {
    chomp;
    my ($word, $reuse, $text, @grade) = split /\t/;
    $grades{"$word $reuse $text"} = \@grade;
}

open my $listing, '<', $path or die "$path: $!\n";
while (<$listing>) {
    if (m{^\s*/\* (0x\w{16}) \*/}) {
        @reuse = map { hex($1) >> (17 + 21 * $_) & 15 } 0 .. 2;
    }
    elsif (my ($text, $word) = m{^\s*/\*\w+\*/\s+([^;]*;)\s*/\* (0x\w{16}) \*/}) {
        my $reuse = shift @reuse // die "line $.: no control word\n";
        my $recorded = $grades{"$word $reuse " . $text =~ tr/ \t;//dr} // ['pass', 0, 0];
        my ($grade, $wrong_bits, $wrong_reuse) = $text =~ /\s;/ ? ('unknown', $word, 0) : @$recorded;
        die "line $.: immediate out of range\n" if $grade eq 'abort';
        push @lines, sprintf "%s %s %x 0x%016x %x %s   %s\n", $grade eq 'pass' ? 'PASS' : 'FAIL',
            $word, $reuse, hex $wrong_bits, $wrong_reuse, $text, $grade eq 'unknown' ? '' : 'r0';
    }
}

my $passed = grep /^PASS/, @lines;
print sort @lines;
printf "Op Code Coverage Totals: Pass: %d Fail: %d\n", $passed, @lines - $passed;
exit 1;
