//! Memory, processes, files and logs. Each program here takes a fixed amount, and then waits.

use opwatch_model::protocol::LOG_BYTES;

use super::{BUILD, api, is_unlocked, project, reason, run_at, suite_after};
use crate::harness::{SUITE, Service, Toy, eventually, text};

/// Takes as many MiB as its argument says.
const HOG: &str = "perl -e 'vec($x, (shift() << 20) - 1, 8) = 1; sleep 200'";

/// Reserves 1 TiB as a sanitizer does, and shares 30 MiB among eight processes.
const THRIFTY: &str = "import mmap, os, time
reserved, shared = mmap.mmap(-1, 1 << 40, mmap.MAP_PRIVATE, 0), b'x' * (30 << 20)
children = [os.fork() for _ in range(3)]
time.sleep(1)";

/// Any that were left running would hold the lock for longer than a test waits.
const ORPHANS: &str = "exec 9>$NOTES/lock; flock 9; for i in $(seq 40); do (setsid sleep 400 &); done; sleep 200";

#[test]
fn a_step_past_a_limit_is_stopped_with_its_reason() {
    let toy = Toy::new("");
    toy.write("repo/thrifty.py", THRIFTY);
    let (memory, processes) = ("limits = { memory_mib = 100 }", "limits = { processes = 30 }\ncaches = ['NOTES']");
    let greedy = SUITE.replace("sh asm.sh", "exec sh greedy.sh").replace("driver", "timeout = '200s'\ndriver");
    toy.write("repo/greedy.sh", &format!("cat >/tmp/$$\ngrep -q mul /tmp/$$ && exec {HOG} 200\nsh asm.sh </tmp/$$"));
    toy.commit("Add programs");
    let projects = [
        project("memory", &format!("{HOG} 40 & {HOG} 40 & {HOG} 40"), memory, SUITE),
        project("thrifty", &format!("python3 thrifty.py && {BUILD}"), memory, SUITE),
        project("processes", ORPHANS, processes, SUITE),
        project("file", "head -c 2M /dev/zero >large", "limits = { file_mib = 1 }", SUITE),
        project("small-file", &format!("head -c 1M /dev/zero >large && {BUILD}"), "limits = { file_mib = 1 }", SUITE),
        project(
            "log",
            &format!("echo start; yes | head -c 20M; echo end; {BUILD}"),
            "",
            &suite_after("yes | head -c 2M >&2"),
        ),
        project("tool-memory", BUILD, memory, &greedy),
        project("tool-processes", BUILD, processes, &suite_after(ORPHANS)),
    ];
    toy.write("opwatch.toml", &projects.concat());
    let up = Service::start(&toy, "up", &["--jobs", "3"]);

    let too_many = "ran over its limit of 30 processes and threads (`limits.processes`)";
    for (project, wanted) in [
        ("memory", "the build command used over its limit of 100 MiB of memory (`limits.memory_mib`)"),
        ("thrifty", ""),
        ("processes", &format!("the build command {too_many}")),
        ("file", "the build command wrote a file over its limit of 1 MiB (`limits.file_mib`)"),
        ("small-file", ""),
        ("tool-processes", &format!("the suite {too_many}")),
    ] {
        assert_eq!(reason(&up, project), wanted, "{project}");
    }
    // After a head that did not run, the commits before it are tried, and those take the lock too.
    for project in ["processes", "tool-processes"] {
        eventually("the step's orphans are ended", || is_unlocked(&toy, "data/worker", project).then_some(()));
    }

    let run = run_at(&up, "log", "main");
    let (build, tool) = (text(&run["build_log"]), text(&run["tool_log"]));
    assert!(build.contains("\nstart\ny\n") && build.ends_with("y\nend\n") && tool.contains("y\ny\n"));
    assert!(build.len() <= LOG_BYTES && tool.len() <= LOG_BYTES);

    let run = run_at(&up, "tool-memory", "main");
    assert!(text(&run["tool_log"]).contains("opwatch ended \"perl\", as the suite used over its limit of 100 MiB"));
    let graded =
        || Some(api(&up, "tool-memory", "/commits/main")["suites"][0].take()).filter(|suite| suite["passing"].is_u64());
    let suite = eventually("the run is graded", graded);
    assert_eq!((suite["passing"].as_u64(), suite["failing"].as_u64()), (Some(5), Some(1)), "{suite}");
}
