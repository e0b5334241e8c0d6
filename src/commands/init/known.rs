//! Configs for the projects that opwatch knows by their layout.

use super::Draft;
use super::survey::Survey;

const LLVM: &str = r#"# Each target adds minutes to a first build. To add one, name it here, in `paths` and in a suite.
build = """
cmake -S llvm -B build -G Ninja -DCMAKE_BUILD_TYPE=Release -DLLVM_TARGETS_TO_BUILD=TARGET_NAME &&
ninja -C build llvm-mc llvm-objdump llvm-readobj llvm-readelf llvm-nm llvm-dwarfdump split-file FileCheck not count
"""
# With ccache, add -DLLVM_CCACHE_BUILD=ON above, and:
# caches = ["CCACHE_DIR"]
incremental = true    # builds on top of an earlier commit's build
keep = ["build/bin"]    # all that the suites need of a build
# Commits that touch none of these are passed over.
paths = ["llvm/lib/MC", "llvm/lib/Target/TARGET_NAME", "llvm/test/MC/TARGET_NAME", "llvm/test/MC/Disassembler/TARGET_NAME", "llvm/utils/TableGen"]
"#;

const LLVM_SUITES: &str = r#"
# LLVM's own tests, unchanged, with a verdict for each instruction.
[[project.suite]]
name = "mc"
format = "lit"
corpus = { tree = "llvm/test/MC" }
include = ["TARGET_NAME/*.s", "Disassembler/TARGET_NAME/*.txt"]
exclude = ["*/Inputs/*"]
tools = "build/bin"
"#;

const NASM: &str = r#"build = "sh autogen.sh && ./configure && make -j\"$(nproc)\" nasm ndisasm"
"#;

const NASM_SUITES: &str = r#"
# The table holds a few instructions to start from. Add your own.
[[project.suite]]
name = "nasm"
kind = "encode"
format = "table"
corpus = { dir = "opwatch-x86.tsv" }
driver = "nasm"

[[project.suite]]
name = "ndisasm"
kind = "decode"
format = "table"
corpus = { dir = "opwatch-x86.tsv" }
driver = "nasm"
"#;

const NASM_TABLE: &str = "asm\tbytes\nnop\t90\nret\tc3\ncpuid\t0fa2\nadd rax,rbx\t4801d8\nmov ecx,[rdi]\t8b0f\n\
                          popcnt eax,ecx\tf30fb8c1\npaddd xmm1,xmm2\t660ffeca\nvaddps ymm0,ymm1,ymm2\tc5f458c2\n";

const MAXAS_SUITES: &str = r#"
# The listing is a sample to start from. `cuobjdump -sass` makes one of any Maxwell binary.
[[project.suite]]
name = "sass"
format = "listing"
corpus = { dir = "opwatch-maxwell.sass" }
driver = "maxas"
"#;

const BINUTILS: &str = r#"# Add --target=riscv64-linux-gnu, say, to watch a cross assembler.
build = """
mkdir -p build && cd build &&
../configure --disable-gdb --disable-gdbserver --disable-sim --disable-gprofng --disable-nls --disable-werror &&
make -j"$(nproc)" MAKEINFO=true all-gas all-binutils
"""
# Commits that touch none of these are passed over.
paths = ["bfd/*.c", "binutils", "gas", "include", "opcodes"]
"#;

const BINUTILS_SUITES: &str = r#"
# The assembler's own tests, which need DejaGnu. For a verdict on each instruction, add a suite of
# format "listing" with the driver "gnu".
[[project.suite]]
name = "gas"
format = "report"
command = "make -C build/gas check"
results = "build/gas/testsuite/gas.sum"
"#;

const CAPSTONE: &str = r#"build = """
cmake -S . -B build -DCMAKE_BUILD_TYPE=Release -DBUILD_SHARED_LIBS=ON &&
cmake --build build -j"$(nproc)"
"""
incremental = true    # builds on top of an earlier commit's build
"#;

const CAPSTONE_SUITES: &str = r#"
# Capstone's own tests, run on the library that was built.
[[project.suite]]
name = "mc"
format = "capstone"
corpus = { tree = "TESTS" }
driver = "capstone"
"#;

pub fn draft(survey: &Survey) -> Option<Draft> {
    let any_under = |folder: &str| survey.under(folder).next().is_some();
    let draft = |found: &str, project: &str, suites: &str| Draft {
        found: vec![found.into()],
        project: project.into(),
        suites: suites.into(),
        ..Draft::default()
    };
    Some(if survey.has("llvm/CMakeLists.txt") && any_under("llvm/test/MC/") {
        let tested = |target: &&str| any_under(&format!("llvm/test/MC/{target}/"));
        let target = ["X86", "AArch64", "RISCV", "AMDGPU", "ARM"].into_iter().find(tested).unwrap_or("X86");
        let [project, suites] = [LLVM, LLVM_SUITES].map(|text| text.replace("TARGET_NAME", target));
        Draft { slow_build: Some("build/bin/llvm-mc"), ..draft("LLVM", &project, &suites) }
    } else if survey.has("gas/configure") && any_under("gas/testsuite/") {
        Draft { slow_build: Some("build/gas/as-new"), ..draft("binutils", BINUTILS, BINUTILS_SUITES) }
    } else if let Some(tests) = ["tests/MC", "suite/MC"].into_iter().find(|own| any_under("cstool/") && any_under(own))
    {
        let suites = CAPSTONE_SUITES.replace("TESTS", tests);
        Draft { slow_build: Some("build/libcapstone.so"), ..draft("Capstone", CAPSTONE, &suites) }
    } else if survey.has("asm/nasm.c") || survey.has("nasm.c") {
        Draft { starter: Some(("opwatch-x86.tsv", NASM_TABLE)), ..draft("NASM", NASM, NASM_SUITES) }
    } else if survey.has("bin/maxas.pl") || survey.has("maxas.pl") {
        let listing = include_str!("../../../examples/maxas/corpus.sass");
        Draft { starter: Some(("opwatch-maxwell.sass", listing)), ..draft("maxas", "", MAXAS_SUITES) }
    } else {
        return None;
    })
}
