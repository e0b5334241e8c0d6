//! Tiny's git history: a few faults among many harmless commits.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::ops::Range;
use std::path::Path;

use anyhow::{Result, ensure};
use opwatch_git::Repo;

pub const COMMITS: u32 = 240;

/// 2026-01-01. Fixed dates give the same commit ids everywhere.
const START: u32 = 1_767_225_600;

/// These commits are made on a branch, which the next one merges.
const BRANCH: Range<u32> = 118..126;

const TAGS: [(&str, u32); 3] = [("v1.0", 60), ("v1.1", 160), ("v1.2", 232)];

/// A way in which the sources differ from the right ones, during some commits.
struct Edit {
    during: Range<u32>,
    file: &'static str,
    right: &'static str,
    wrong: &'static str,
    /// The messages of the commits that make it and undo it.
    messages: [&'static str; 2],
}

const EDITS: &[Edit] = &[
    Edit {
        during: 0..25,
        file: "isa.txt",
        right: "min   rrr  7\nmax   rrr  8\n",
        wrong: "",
        messages: ["", "Add min and max"],
    },
    Edit { during: 0..90, file: "isa.txt", right: "lea   mem  50\n", wrong: "", messages: ["", "Add lea"] },
    Edit {
        during: 47..78,
        file: "isa.txt",
        right: "sar   rrr  18",
        wrong: "sar   rrr  22",
        messages: ["Leave room for rotates in the shift group", "Give sar its old opcode back"],
    },
    Edit {
        during: 121..COMMITS,
        file: "asm.awk",
        right: "return (text + 65536) % 65536",
        wrong: "return (text + 32768) % 32768",
        messages: ["Wrap immediates at the limit that is checked above", ""],
    },
    Edit {
        during: 140..145,
        file: "dis.awk",
        right: "    return value\n}",
        wrong: "    return value\n",
        messages: ["Start moving the digit helper", "Close the digit helper again"],
    },
    Edit {
        during: 151..188,
        file: "dis.awk",
        right: "    rb = \"r\" digits(5, 1)\n",
        wrong: "    rb = \"r\" digits(5, 1)\n    if (name == \"sub\") { swap = ra; ra = rb; rb = swap }\n",
        messages: ["Print the subtrahend first, as the manual does", "Print the operands of sub in their own order"],
    },
    Edit {
        during: 205..COMMITS,
        file: "asm.awk",
        right: "    low = shape",
        wrong: "    if (name == \"mul\" && sets_flags) { print \"fatal: no flag rule for mul\" > \"/dev/stderr\"; exit 3 }\n    low = shape",
        messages: ["Insist on a flag rule for every multiplier", ""],
    },
    Edit {
        during: 219..COMMITS,
        file: "sim.awk",
        right: "(value % WORD + WORD) % WORD",
        wrong: "(value % WORD + WORD) % (WORD / 2)",
        messages: ["Keep register values within a signed word", ""],
    },
];

fn files(commit: u32) -> Result<BTreeMap<&'static str, String>> {
    let sources =
        super::FILES.files().filter_map(|file| Some((file.path().to_str()?, file.contents_utf8()?.to_owned())));
    let mut files: BTreeMap<&str, String> = sources.collect();
    for edit in EDITS.iter().filter(|edit| edit.during.contains(&commit)) {
        let text = files.entry(edit.file).or_default();
        ensure!(text.contains(edit.right), "the demo's {} lacks {:?}", edit.file, edit.right);
        *text = text.replacen(edit.right, edit.wrong, 1);
    }
    files.insert("NOTES", format!("Revision {commit} of the manual.\n"));
    Ok(files)
}

fn message(commit: u32) -> String {
    const TOPICS: [&str; 7] =
        ["registers", "immediates", "the flag bit", "memory operands", "error messages", "the build", "shifts"];
    let scripted = EDITS.iter().find_map(|edit| {
        [edit.during.start, edit.during.end].iter().position(|&at| at == commit).map(|which| edit.messages[which])
    });
    match scripted {
        _ if commit == 0 => "Start Tiny".into(),
        _ if commit == BRANCH.end => "Merge branch 'immediates'".into(),
        Some(message) => message.into(),
        None => format!(
            "{} the notes on {}",
            ["Extend", "Reword", "Shorten"][commit as usize % 3],
            TOPICS[commit as usize % 7]
        ),
    }
}

/// Creates the repository, or brings one that an earlier demo made up to date.
pub fn write(dir: &Path) -> Result<()> {
    let mut stream = String::new();
    for commit in 0..COMMITS {
        let (message, time) = (message(commit), START + commit * 40_000);
        write!(
            stream,
            "commit refs/heads/main\nmark :{}\ncommitter opwatch demo <demo@opwatch.invalid> {time} +0000\ndata {}\n{message}\n",
            commit + 1,
            message.len()
        )?;
        if commit == BRANCH.end {
            write!(stream, "from :{}\nmerge :{commit}\n", BRANCH.start)?;
        }
        for (name, text) in files(commit)? {
            write!(stream, "M 644 inline {name}\ndata {}\n{text}\n", text.len())?;
        }
    }
    for (name, commit) in TAGS {
        write!(stream, "reset refs/tags/{name}\nfrom :{}\n", commit + 1)?;
    }
    let repo = Repo::ensure_bare(dir, "")?;
    opwatch_git::run(repo.git().args(["symbolic-ref", "HEAD", "refs/heads/main"]), b"")?;
    opwatch_git::run(repo.git().args(["fast-import", "--quiet", "--force"]), stream.as_bytes()).map(drop)
}
