//! Seeded code is assembled, listed in each tool's forms, and read back.

use std::process::Command;

use opwatch_corpus::formats::listing;
use opwatch_model::Kind;
use opwatch_model::base::text::clip;

use crate::harness::Place;

/// How many statements are drawn for each target.
const STATEMENTS: usize = 40;

struct Target {
    /// Before the names of its GNU tools, and their variant. Empty if only LLVM has the target.
    gnu: (&'static str, &'static str),
    /// llvm-mc's flags, which are also its variant.
    llvm: &'static str,
    cstool: &'static str,
    start: &'static str,
    /// Each makes one case. `~` is a digit from 1 to 7, `^` a larger number, and `L` a label.
    statements: &'static str,
}

const TARGETS: [Target; 14] = [
    Target {
        gnu: ("x86_64-linux-gnu-", "x86_64"),
        llvm: "--triple=x86_64",
        cstool: "x64",
        start: "",
        statements: "movabs $0x112233445566^,%rax|lock incq ^(%rbx)|jne L|call L|call *%rax|lea ^(%rip),%rdi|fadd %st(~),%st|\
                     vaddps %ymm~,%ymm~,%ymm~|movl $^,0x1234(%rax,%rcx,4)|call elsewhere|ret",
    },
    Target {
        gnu: ("x86_64-linux-gnu-", "i386 --32"),
        llvm: "--triple=i386",
        cstool: "x32",
        start: "",
        statements: "daa|push $^|jmp L|dec %eax|mov 0x^,%ebx",
    },
    Target {
        gnu: ("aarch64-linux-gnu-", "aarch64"),
        llvm: "--triple=aarch64",
        cstool: "arm64",
        start: "",
        statements: "add x~, x~, #^|b.eq L|tbz w~, #~, L|adr x~, L|ldr x~, L|ldr x~, [x0], #~|fadd s~, s~, s~|bl elsewhere|mov x~, #^",
    },
    Target {
        gnu: ("arm-linux-gnueabihf-", "arm -march=armv7-a"),
        llvm: "--triple=armv7",
        cstool: "arm",
        start: ".syntax unified\n",
        statements: "add r~, r~, #~|bne L|bl elsewhere|ldr r~, [pc, #~]|push {r~, lr}|movw r~, #^|bx lr",
    },
    Target {
        gnu: ("arm-linux-gnueabihf-", "arm -march=armv7-a -EB"),
        llvm: "--triple=armebv7 --mattr=+big-endian-instructions",
        cstool: "armbe",
        start: ".syntax unified\n",
        statements: "add r~, r~, #~|bne L|movw r~, #^",
    },
    Target {
        gnu: ("arm-linux-gnueabihf-", "thumb -march=armv7-a -mthumb"),
        llvm: "--triple=thumbv7",
        cstool: "thumb",
        start: ".syntax unified\n",
        statements: "adds r~, #~|ite eq; moveq r~, r8; movne r~, r9|add.w r~, r9, r~|b L|it ne; bne L|bl elsewhere|movw r~, #^",
    },
    Target {
        gnu: ("riscv64-linux-gnu-", "riscv64 -march=rv64g"),
        llvm: "--triple=riscv64 --mattr=+m,+a,+f,+d",
        cstool: "",
        start: "",
        statements: "mul a~, a~, s~|beq a~, s~, L|j L|lui a~, ^|ld a~, ^(sp)|auipc a~, ^|addi a~, a~, ^",
    },
    Target {
        gnu: ("s390x-linux-gnu-", "s390x"),
        llvm: "--triple=s390x",
        cstool: "systemz",
        start: "",
        statements: "lg %r~,^(%r~)|lr %r~,%r~|j L|larl %r~,L|ahi %r~,^|srl %r~,~",
    },
    Target {
        gnu: ("powerpc64le-linux-gnu-", "powerpc64le"),
        llvm: "--triple=powerpc64le",
        cstool: "ppc64",
        start: "",
        statements: "add ~,~,~|b L|bdnz L|lwz ~,^(~)|addi ~,~,^",
    },
    Target {
        gnu: ("mips-linux-gnu-", "mips"),
        llvm: "--triple=mips",
        cstool: "",
        start: ".set noreorder\n.set noat\n",
        statements: "addu $~,$~,$~|bne $~,$8,L|lw $~,^($sp)|jal elsewhere|addiu $~,$~,^",
    },
    Target {
        gnu: ("", ""),
        llvm: "--triple=hexagon",
        cstool: "",
        start: "",
        statements: "{ r~ = add(r8,r~); r9 = #^ }|{ jump L }|{ r~ = #~; if (p0) jump L }|{ r~ = ##1234^ }|{ memw(r~+#4) = r8 }",
    },
    Target {
        gnu: ("", ""),
        llvm: "--triple=amdgcn --mcpu=gfx1100",
        cstool: "",
        start: "",
        statements: "v_add_f32_e64 v~, v~, v~|s_branch L|s_mov_b32 s~, 0x1234^|s_nop ~",
    },
    Target {
        gnu: ("", ""),
        llvm: "--triple=loongarch64",
        cstool: "",
        start: "",
        statements: "add.d $a~, $a~, $t~|beq $a~, $t~, L|b L|ld.d $a~, $sp, ^",
    },
    Target {
        gnu: ("", ""),
        llvm: "--triple=bpfel",
        cstool: "",
        start: "",
        statements: "r~ = 0x1234567^ ll|if r~ > ^ goto L|r~ += r~|exit",
    },
];

fn draw(rng: &mut fastrand::Rng, statements: &str) -> String {
    let statements: Vec<&str> = statements.split('|').collect();
    let line = |at: usize| {
        let fill = |c| match c {
            '~' => rng.u8(1..8).to_string(),
            '^' => rng.u16(100..1000).to_string(),
            'L' => format!("l{}", rng.usize(..STATEMENTS / 10) * 10),
            c => c.to_string(),
        };
        let label = if at.is_multiple_of(10) { format!("l{at}:\n") } else { String::new() };
        format!("{label} {}\n", statements[at % statements.len()].chars().map(fill).collect::<String>())
    };
    (0..STATEMENTS).map(line).collect()
}

fn shell(place: &Place, script: &str) -> String {
    let output = Command::new("sh").args(["-ec", script]).current_dir(place.path("")).output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// The listing, and the same without its header, has each statement once and all of their bytes.
fn assert_reads_back(command: &str, text: &str, variant: &str, code: &[u8]) {
    let excerpt = text.split_once("file format").map_or(text, |(_, rest)| rest.split_once('\n').unwrap().1);
    for text in [text, excerpt] {
        let rows =
            listing::read(text, variant, Kind::Decode).unwrap_or_else(|error| panic!("{command}: {error:?}\n{text}"));
        // An assembler may pad the section.
        let bytes: Vec<u8> = rows.iter().take(STATEMENTS).flat_map(|row| row.bytes.clone().unwrap().bytes).collect();
        assert_eq!(hex::encode(bytes), hex::encode(code), "{command}\n{text}");
        assert!(
            rows.len() >= STATEMENTS
                && rows[STATEMENTS..].iter().all(|row| row.asm.starts_with("nop") || row.asm.starts_with("bcr")),
            "{command}\n{text}"
        );
    }
}

/// The tool that made a listing agrees with every case of it.
fn assert_passes(place: &Place, text: &str, variant: &str, kinds: &[&str], keys: &str) {
    place.write("in.lst", text);
    let suite = |kind| {
        format!(
            "[[project.suite]]\nname = '{kind}'\nkind = '{kind}'\nformat = 'listing'\ncorpus.dir = 'in.lst'\nvariant = '{variant}'\n{keys}\n"
        )
    };
    place.write(
        "opwatch.toml",
        &format!("[[project]]\nname = 'p'\nrepo = '.'\n{}", kinds.iter().map(suite).collect::<String>()),
    );
    let ran = place.run(&["check"]);
    assert!(
        ran.code == 0 && !ran.stdout.contains("unsupported"),
        "{variant} {keys}\n{}{}",
        clip(&ran.stdout, 900),
        ran.stderr
    );
}

fn try_target(Target { gnu: (prefix, gnu), llvm, cstool, start, statements }: &Target) {
    let place = Place::new();
    place.write("in.s", &format!("{start}f:\n{}end:\n", draw(&mut fastrand::Rng::with_seed(15), statements)));
    let flags = gnu.split_once(' ').map_or("", |(_, flags)| flags);
    let assemble =
        if prefix.is_empty() { format!("llvm-mc-22 {llvm} --filetype=obj") } else { format!("{prefix}as {flags}") };
    let end = shell(
        &place,
        &format!(
            "{assemble} in.s -o in.o; llvm-objcopy-22 --dump-section .text=in.bin in.o out.o; llvm-nm-22 in.o | grep ' end$'"
        ),
    );
    let size = usize::from_str_radix(end.split(' ').next().unwrap(), 16).unwrap();
    let code = &std::fs::read(place.path("in.bin")).unwrap()[..size];
    let list = |command: &str, variant: &str| {
        let text = shell(&place, command);
        assert_reads_back(command, &text, variant, code);
        text
    };
    for objdump in ["llvm-objdump-14", "llvm-objdump-22"].iter().skip(usize::from(prefix.is_empty())) {
        list(&format!("{objdump} -drz {} in.o", llvm.replace("--triple=bpfel", "")), llvm);
    }
    let text = list(&format!("llvm-objdump-22 -dz {llvm} in.o"), llvm);
    assert_passes(&place, &text, llvm, &["encode", "decode"], "driver = 'llvm-mc'\ncommand = 'llvm-mc-22'");
    if !prefix.is_empty() {
        for form in ["-d", "-dr", "-dS --visualize-jumps", "-d --prefix-addresses --show-raw-insn"] {
            list(&format!("{prefix}objdump -z {form} in.o"), gnu);
        }
        let text = list(&format!("{prefix}objdump -zdrw in.o"), gnu);
        assert_passes(&place, &text, gnu, &["encode", "decode"], "driver = 'gnu'");
    }
    if !cstool.is_empty() {
        list(&format!("cstool -d {cstool} {}", hex::encode(code)), cstool);
    }
    if gnu.starts_with("x86_64") && cfg!(target_arch = "x86_64") {
        list(&format!("gdb -batch -ex 'disassemble /r 0,{size}' in.o"), "");
        assert_passes(&place, &list("ndisasm -b 64 in.bin", ""), "64", &["decode"], "driver = 'nasm'");
    }
}

#[test]
fn each_targets_listings_read_back_and_pass_on_their_own_tools() {
    std::thread::scope(|scope| TARGETS.iter().for_each(|target| drop(scope.spawn(|| try_target(target)))));
}

#[test]
fn assemblers_listings_read_back_and_pass() {
    let (place, mut rng) = (Place::new(), fastrand::Rng::with_seed(15));
    let statements = "mov rax, 0x112233445566^ ; a comment|jne L|jmp near L|call L|lock inc qword [rbx+^]|add ebx, ~";
    place.write("in.asm", &format!("bits 64\n{}", draw(&mut rng, statements)));
    let text = shell(&place, "nasm -felf64 in.asm -l listed; nasm in.asm -o in.bin; cat listed");
    assert_reads_back("nasm -l", &text, "", &std::fs::read(place.path("in.bin")).unwrap());
    assert_passes(&place, &text, "", &["encode"], "driver = 'nasm'");

    for Target { llvm, start, statements, .. } in TARGETS.iter().filter(|own| !own.llvm.contains("hexagon")) {
        let plain: Vec<&str> = statements
            .split('|')
            .filter(|own| !own.contains('L') && !own.contains("elsewhere") && !own.contains("lock"))
            .collect();
        place.write("in.s", &format!("{start}{}", draw(&mut rng, &plain.join("|"))));
        let script = format!(
            "llvm-mc-22 {llvm} --filetype=obj in.s -o in.o; llvm-objcopy-22 --dump-section .text=in.bin in.o out.o"
        );
        let text = shell(&place, &format!("{script}; llvm-mc-22 {llvm} --show-encoding in.s"));
        assert_reads_back(llvm, &text, llvm, &std::fs::read(place.path("in.bin")).unwrap());
        assert_passes(&place, &text, llvm, &["encode", "decode"], "driver = 'llvm-mc'\ncommand = 'llvm-mc-22'");
    }
}
