//! Who gets the GPU's devices. Other devices stand in for them.

use std::process::Command;

use super::{BUILD, project, run_at, suite_after};
use crate::harness::{Service, Toy};

#[test]
fn only_a_suite_with_the_driver_cuda_can_open_the_gpus() {
    let toy = Toy::new("");
    let probe = "echo $1: $(for f in /dev/nvidia* /dev/other; do head -c 1 $f >/dev/null 2>&1 && echo $f; done; ls -d /sys/module 2>/dev/null) >$NOTES/$1";
    toy.write("repo/probe.sh", probe);
    toy.write("ptx.tsv", "asm\tvariant\toutputs\nmov.u32 d, 1\tptx\td:u32=1\n");
    toy.commit("Add a probe");
    let cuda = "[[project.suite]]\nname = 's'\nformat = 'table'\ncorpus.dir = 'ptx.tsv'\ndriver = 'cuda'\ncommand = 'sh probe.sh tool'\n";
    let (build, keys) = (format!("sh probe.sh build; {BUILD}"), "caches = ['NOTES']");
    let projects =
        [project("cuda", &build, keys, cuda), project("plain", &build, keys, &suite_after("sh probe.sh tool"))];
    toy.write("opwatch.toml", &projects.concat());
    let server = Service::start(&toy, "server", &[]);

    let mut machine = Command::new("bwrap");
    machine.args(["--die-with-parent", "--dev-bind", "/", "/", "--dev", "/dev"]).current_dir(toy.path(""));
    // The test's folder may be in `/dev/shm`.
    machine.arg("--bind").args([toy.path(""), toy.path("")]);
    for device in ["nvidia0", "nvidiactl", "nvidia-uvm", "other"] {
        machine.args(["--dev-bind", "/dev/zero", &format!("/dev/{device}")]);
    }
    machine.args([env!("CARGO_BIN_EXE_opwatch"), "worker", "--server", &server.url, "--data", "worker"]);
    let _worker =
        Service::launch(machine.env("OPWATCH_TOKEN", toy.token(&["--scope", "worker"])).env("OPWATCH_LOG", "error"));
    let seen = |project: &str| {
        run_at(&server, project, "main");
        ["build", "tool"]
            .map(|step| std::fs::read_to_string(toy.path(&format!("worker/caches/{project}/NOTES/{step}"))).unwrap())
    };
    assert_eq!(seen("cuda"), ["build:\n", "tool: /dev/nvidia-uvm /dev/nvidia0 /dev/nvidiactl /sys/module\n"]);
    assert_eq!(seen("plain"), ["build:\n", "tool:\n"]);
}
