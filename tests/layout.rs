//! Imports run in one direction: a module of a crate uses only those listed before it.

use std::path::{Path, PathBuf};

use regex::Regex;

const LAYERS: [(&str, &str); 4] = [
    ("model/src", "base isa results plan findings config protocol"),
    ("corpus/src", "base tool drivers evaluate formats analysis run"),
    (
        "server/src",
        "error sync store db integrations context repo queries notify ingest commands queue scheduler diagnosis tasks web server",
    ),
    ("src", "support commands"),
];

fn sources(path: &Path) -> Vec<PathBuf> {
    let files = walkdir::WalkDir::new(path).into_iter().map(|entry| entry.unwrap().into_path());
    files.filter(|file| file.extension().is_some_and(|extension| extension == "rs")).collect()
}

/// The names that a file, `depth` modules below its crate's root, takes from that root.
fn names_from_root(text: &str, depth: usize) -> Vec<String> {
    // A file's own tests come last, and may use anything.
    let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let path = Regex::new(&format!(r"\b(?:crate::|(?:super::){{{depth}}})(?:(\w+)|\{{([^;]*)\}};)")).unwrap();
    let group_item = Regex::new(r"(\w+)(?:::\w+)*(?:::\{[^}]*\})?").unwrap();
    let names = |found: regex::Captures| match found.get(1) {
        Some(name) => vec![name.as_str().to_owned()],
        None => group_item.captures_iter(&found[2]).map(|item| item[1].to_owned()).collect(),
    };
    path.captures_iter(code).flat_map(names).collect()
}

#[test]
fn no_module_imports_a_later_one() {
    let mut upward = Vec::new();
    for (folder, layers) in LAYERS {
        let (root, layers) =
            (Path::new(env!("CARGO_MANIFEST_DIR")).join(folder), layers.split(' ').collect::<Vec<_>>());
        let rank = |module: &str| layers.iter().position(|layer| *layer == module);
        let lib = std::fs::read_to_string(root.join("lib.rs")).unwrap_or_default();
        let exports = |name: &str| {
            let export = Regex::new(&format!(r"pub use self::(\w+)[^;]*\b{name}\b")).unwrap();
            export.captures(&lib).and_then(|found| rank(&found[1]))
        };
        for file in sources(&root) {
            let module = file.strip_prefix(&root).unwrap().with_extension("");
            let parts: Vec<&str> =
                module.iter().map(|part| part.to_str().unwrap()).filter(|part| *part != "mod").collect();
            if matches!(parts[0], "lib" | "main") {
                continue;
            }
            let own = rank(parts[0]).unwrap_or_else(|| panic!("give {folder}/{} a place in LAYERS", parts[0]));
            for name in names_from_root(&std::fs::read_to_string(&file).unwrap(), parts.len()) {
                let later = rank(&name).or_else(|| exports(&name)).filter(|&used| used > own);
                upward.extend(later.map(|used| format!("{} uses {}", file.display(), layers[used])));
            }
        }
    }
    assert!(upward.is_empty(), "{upward:#?}");
}

#[test]
fn every_way_to_write_an_import_is_seen() {
    let text = "use crate::a::b;\nuse crate::{\n c::{d, e},\n F,\n};\nuse super::super::g;\nuse super::near;\nfn f() { crate::h() }";
    assert_eq!(names_from_root(text, 2), ["a", "c", "F", "g", "h"]);
}
