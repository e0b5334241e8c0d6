//! The Kubernetes manifests, against the binary.

use crate::harness::Place;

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
