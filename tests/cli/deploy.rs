//! The image, the compose file and the Kubernetes manifests, against the binary and each other.

use regex::Regex;

use crate::harness::Place;

const COMPOSE: &str = include_str!("../../docker-compose.yml");

/// The number that the pattern's group matches first.
#[track_caller]
fn number(text: &str, pattern: &str) -> u32 {
    Regex::new(pattern).unwrap().captures(text).expect(pattern)[1].parse().unwrap()
}

#[test]
fn the_image_can_back_up_the_compose_files_database() {
    assert!(
        number(include_str!("../../Dockerfile"), r" postgresql-(\d+) ") >= number(COMPOSE, r"image: postgres:(\d+)")
    );
}

#[test]
fn each_container_gets_longer_to_stop_than_opwatch_takes() {
    for (command, manifest) in [
        ("server", include_str!("../../deploy/kubernetes/server.yaml")),
        ("worker", include_str!("../../deploy/kubernetes/worker.yaml")),
    ] {
        let usual = number(&Place::new().run(&[command, "--help"]).stdout, r"(?s)--grace <.*?\[default: (\d+)\]");
        let service = COMPOSE.split("\n\n").find(|part| part.starts_with(&format!("  {command}:"))).unwrap();
        for (text, key) in [(service, "stop_grace_period"), (manifest, "terminationGracePeriodSeconds")] {
            let flag = |name: &str| text.contains(name).then(|| number(text, &format!(r"{name}(\d+)")));
            let taken = flag("--linger=").unwrap_or(0) + flag("--grace=").unwrap_or(usual);
            assert!(number(text, &format!(r"{key}: (\d+)")) >= taken + 10, "{key} of {command}");
        }
    }
}

#[test]
fn the_manifests_give_flags_and_a_config_that_opwatch_takes() {
    let place = Place::new();
    for (command, manifest) in [
        ("server", include_str!("../../deploy/kubernetes/server.yaml")),
        ("worker", include_str!("../../deploy/kubernetes/worker.yaml")),
    ] {
        let words = manifest.split([' ', '\n', ',', '"', '[', ']']);
        let flags: Vec<&str> = words.filter(|word| word.starts_with("--") && word.contains('=')).collect();
        let ran = place.run(&[&[command], &flags[..], &["--help"]].concat());
        assert!(flags.len() >= 3 && ran.code == 0, "{flags:?}: {}", ran.stderr);
    }
    place.write("opwatch.toml", include_str!("../../deploy/kubernetes/opwatch.toml"));
    let doctor = place.run_with(&["doctor", "worker"], &[("OPWATCH_SERVER", "no server")]);
    assert!(doctor.stdout.contains("ok       config: "), "{}", doctor.stdout);
}
