//! Kind `execute`, `opwatch record` and format `offload`.

use crate::harness::{Place, text};

const HEADER: &str = "asm\tbytes\tvariant\tinputs\toutputs\n";

#[test]
fn qemu_runs_a_batch_in_which_a_trap_or_an_endless_loop_fails_alone() {
    let rows = "add x0, x1, x2\t2000028b\taarch64\tx1=-1 x2=3\tx0=2\n\
                udf\t00000000\taarch64\t\tx0=0\n\
                b .\t00000014\taarch64\t\tx0=0\n\
                fadd s0, s1, s2\t2028221e\taarch64\tv1:f32=1 v2:f32=0.5\tv0:f32=0x3fc00001~ulp:1\n\
                fadd s0, s1, s2\t2028221e\taarch64\tv1:f32=1 v2:f32=1\tv0:f32=0x40000002~ulp:1\n";
    let ran = Place::new().check_table("driver = 'qemu'\ntimeout = '60s'", &format!("{HEADER}{rows}"));
    assert_eq!(ran.failures(), ["3 fail rejected", "4 fail rejected", "6 fail wrong-value"]);
    assert_eq!(
        text(&ran.lines()[3]["note"]),
        "v0: expected 1.5000001 (0x3fc00001), observed 1.5 (0x3fc00000), 1 ULP apart, within the tolerance"
    );
}

#[test]
fn narrow_registers_take_plain_values_and_a_mistake_stops_the_run() {
    let place = Place::new();
    for variant in ["i386", "arm", "thumb", "riscv32"] {
        let table =
            std::fs::read_to_string(format!("{}/examples/simulators/{variant}.tsv", env!("CARGO_MANIFEST_DIR")));
        let ran =
            place.check_table(&format!("driver = 'qemu'\ntimeout = '60s'\nvariant = '{variant}'"), &table.unwrap());
        assert!(ran.code == 0 && ran.failures().is_empty(), "{variant}: {}{}", ran.stdout, ran.stderr);
    }
    let check = |row: &str| place.check_table("driver = 'qemu'\ntimeout = '60s'", &format!("{HEADER}{row}"));
    check("\t90\ti386\t\teax=0x100000000").refused("cases.tsv:2: the expected value of `eax` doesn't fit");
    check("\t90\ti386\tezx=1\teax=0").refused("cases.tsv:2: ");
    check("\t90\tvax\t\tr0=0").refused("all are unsupported");
    assert!(place.run(&["check"]).stdout.contains("cases.tsv:2: unsupported (1 case): "));
}

#[test]
fn any_simulator_can_speak_the_protocol() {
    let place = Place::new();
    place.write_program("sim", r#"while read -r line; do id=${line#*:}; id=${id%%,*}
        case $line in *abort*) kill -ABRT $$ ;; *exotic*) echo "{\"id\":$id,\"unsupported\":\"no unit\"}" ;; *) echo "{\"id\":$id,\"outputs\":{\"r\":\"07\"}}" ;; esac; done"#);
    let keys = "kind = 'execute'\ndriver = 'lines'\ncommand = './sim'";
    assert_eq!(
        place.check_table(keys, "asm\toutputs\nok\tr:u8=7\nabort\tr:u8=7\nexotic\tr:u8=7\nfine\tr:u8=7\n").failures(),
        ["3 crash crash", "4 unsupported"]
    );
    place
        .check_table(keys, "asm\toutputs\nok\tr:u8=7\nok\tr:u8=256\n")
        .refused("cases.tsv:3: `r:u8=256`: 256 doesn't fit in u8");
    place
        .check_table("driver = 'unicorn'\ncommand = 'python3 -S'", "asm\tvariant\toutputs\nnop\tx86_64\trax=0\n")
        .refused("pip install");
}

#[test]
fn record_fills_in_what_is_open_and_says_where_from() {
    let place = Place::new();
    let table = format!("# Shifts\n{HEADER}slli a0, a1, 4\t13954500\triscv64\ta1=3\ta0=? a1=3\n");
    place.check_table("driver = 'qemu'", &table).refused("cases.tsv:3: the output `a0` has no value yet");
    assert_eq!(place.run(&["record", "--driver", "qemu", "--in-place", "cases.tsv"]).code, 0);
    let recorded = std::fs::read_to_string(place.path("cases.tsv")).unwrap();
    assert_eq!(
        recorded,
        format!("# The answers of 1 row were recorded from driver qemu.\n{}", table.replace("a0=?", "a0=0x30"))
    );
    assert_eq!(place.run(&["check"]).code, 0);
}

const SHADER: &str = "#--- source.hlsl
RWStructuredBuffer<float> Out : register(u0);
[numthreads(1,1,1)] void main() { Out[0] = Out[0] * 2; }
//--- pipeline.yaml
Shaders: [{ Stage: Compute, Entry: main }]
Buffers:
  - { Name: Out, Format: Float32, Stride: 4, Data: [ 1.5 ] }
  - { Name: Right, Format: Float32, Stride: 4, Data: [ 3 ] }
  - { Name: Wrong, Format: Float32, Stride: 4, Data: [ 3.5 ] }
Results:
  - { Result: First, Rule: BufferFloatULP, ULPT: 0, Actual: Out, Expected: Right }
  - { Result: Second, Rule: BufferExact, Actual: Out, Expected: Wrong }
DescriptorSets:
  - Resources:
    - { Name: Out, Kind: RWStructuredBuffer, DirectXBinding: { Register: 0, Space: 0 }, VulkanBinding: { Binding: 0 } }
#--- end
# RUN: split-file %s %t
# RUN: %dxc_target -T cs_6_5 -Fo %t.o %t/source.hlsl
# RUN: %offloader %t/pipeline.yaml %t.o
";

#[test]
fn offload_files_run_through_slang_with_a_case_for_each_result() {
    let place = Place::new();
    place.write("t/twice.32.test", SHADER);
    place.write("u/other.test", &format!("{SHADER}# REQUIRES: DXC || !Vulkan\n"));
    let ran = place.run(&["check", "--format", "offload", "--json", "t"]);
    assert_eq!((ran.failures(), ran.lines().len()), (vec!["12 fail wrong-value".into()], 2), "{}", ran.stderr);
    assert_eq!((text(&ran.lines()[0]["opcode"]), text(&ran.lines()[1]["observed"])), ("twice", "3.0"));
    assert_eq!(
        place.run(&["check", "--format", "offload", "--json", "u"]).failures(),
        ["11 unsupported", "12 unsupported"]
    );
}

#[test]
fn the_suites_own_offloader_is_preferred() {
    let place = Place::new();
    place.write("twice.test", &format!("{SHADER}# REQUIRES: DXC\n"));
    place.write_program("bin/dxc", "exit 0");
    place.write_program("bin/offloader", "printf 'Test failed: Second\\nFull Hex representation of Actual Buffer Values:\\n[ 0x41000000 ]\\n' >&2; exit 1");
    let ran = place.run(&["check", "--format", "offload", "--tools", "bin", "--json", "twice.test"]);
    assert_eq!((ran.failures(), text(&ran.lines()[1]["observed"])), (vec!["12 fail wrong-value".into()], "8.0"));
}
