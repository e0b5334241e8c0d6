//! The features that tests name, decided as the suite's `lit.cfg.py` decides them for a Vulkan device.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::formats::lit::conditions::matches_any;

/// These follow from the runner and the machine, or never hold under Vulkan. In all the lists, a `*` stands for any
/// ending. Some tests name `Clang-Vulkan`, which the suite does not define.
const OF_RUNNER: &str = "Vulkan DirectX Metal DXC Clang DXC-* Clang-* SM_6_* Linux Darwin Windows AVX512 host-arm64 \
                         WARP x86 x64 arm64 WaveSize_* DerivativesInCompute Intel-Memory-Coherence-Issue-226 \
                         metal-shaderconverter-* goldenimage";

/// A feature, and the flag of a device that gives it.
const BY_FLAG: [(&str, &str); 7] = [
    ("Half", "shaderFloat16"),
    ("Int16", "shaderInt16"),
    ("Double", "shaderFloat64"),
    ("Int64", "shaderInt64"),
    ("Int64GroupSharedAtomics", "shaderSharedInt64Atomics"),
    ("VulkanInt64BufferAtomics", "shaderBufferInt64Atomics"),
    ("Int64TypedResourceAtomics", "shaderImageInt64Atomics"),
];
const BY_EXTENSION: [(&str, &str); 3] = [
    ("MeshShader", "VK_EXT_mesh_shader"),
    ("acceleration-structure", "VK_KHR_acceleration_structure"),
    ("raytracing-pipeline", "VK_KHR_ray_tracing_pipeline"),
];
/// A feature, and a word in the device's description.
const BY_NAME: [(&str, &str); 6] = [
    ("Lavapipe", "llvmpipe"),
    ("NV", "NVIDIA"),
    ("AMD", "AMD"),
    ("AMD", "Radeon"),
    ("Intel", "Intel"),
    ("QC", "Qualcomm"),
];
const BY_GENERATION: [(&str, &str); 2] =
    [("Intel-Gen-10", "Intel Gen7-10"), ("Intel-Gen-Current", "Intel Gen11-14/Xe")];
/// The other features that a device's description settles.
const OF_DEVICE: &str = "VK_* AppleM* MoltenVK KosmicKrisp";

/// How much is known of the device.
#[derive(Clone, Copy, PartialEq)]
enum Known {
    Nothing,
    AllButGeneration,
    All,
}

pub struct Features {
    present: BTreeSet<String>,
    /// Those that the user has taken away.
    denied: BTreeSet<String>,
    known: Known,
}

fn is_among(list: &str, name: &str) -> bool {
    list.split(' ').any(|known| known.strip_suffix('*').map_or(known == name, |start| name.starts_with(start)))
}

fn of_machine() -> impl Iterator<Item = &'static str> {
    #[cfg(target_arch = "x86_64")]
    let avx512 = std::arch::is_x86_feature_detected!("avx512f");
    #[cfg(not(target_arch = "x86_64"))]
    let avx512 = false;
    let system = [("Linux", cfg!(target_os = "linux")), ("Darwin", cfg!(target_os = "macos"))];
    let processor = [("AVX512", avx512), ("host-arm64", cfg!(target_arch = "aarch64"))];
    system.into_iter().chain(processor).filter_map(|(name, holds)| holds.then_some(name))
}

/// The features of one of the devices that `api-query` lists.
fn of_device(device: &Value) -> Vec<String> {
    let description = device["Description"].as_str().unwrap_or_default();
    let listed = device["Extensions"].as_array().into_iter().flatten();
    let mut names: Vec<&str> = listed.filter_map(|extension| extension["ExtensionName"].as_str()).collect();
    let holding = |table: &[(&'static str, &str)], holds: &dyn Fn(&str) -> bool| -> Vec<&'static str> {
        table.iter().filter(|(_, sign)| holds(sign)).map(|(name, _)| *name).collect()
    };
    let derived = [
        holding(&BY_EXTENSION, &|extension| names.contains(&extension)),
        holding(&BY_FLAG, &|flag| device["Features"][flag] == "true"),
        holding(&BY_NAME, &|word| description.contains(word)),
        holding(&BY_GENERATION, &|generation| device["GPUGeneration"] == generation),
    ];
    names.extend(derived.concat());
    names.extend(device["Driver"].as_str().filter(|_| cfg!(target_os = "macos")));
    let chip = description.split_once("Apple M").and_then(|(_, rest)| rest.split(|c: char| !c.is_ascii_digit()).next());
    names.into_iter().map(str::to_owned).chain(chip.map(|number| format!("AppleM{number}"))).collect()
}

impl Features {
    fn new(own: impl IntoIterator<Item = String>, known: Known) -> Self {
        let models = (0..=9).map(|minor| format!("SM_6_{minor}"));
        let present = of_machine().chain(["Vulkan"]).map(str::to_owned).chain(models).chain(own).collect();
        Self { present, denied: BTreeSet::new(), known }
    }

    /// `device` is what `api-query` says, if there is one to ask.
    pub fn of_offloader(compiler: &str, device: Option<&Value>) -> Self {
        let own = device.into_iter().flat_map(of_device).chain([compiler.to_owned()]);
        Self::new(own, if device.is_some() { Known::All } else { Known::Nothing })
    }

    /// `listed` is what the adapter has found.
    pub fn of_slang(listed: BTreeSet<String>) -> Self {
        let known = if listed.contains("Intel") { Known::AllButGeneration } else { Known::All };
        Self::new(listed, known)
    }

    /// Applies a suite's `features`, in which a leading `!` takes one away. The first mention of a name counts.
    pub fn declare(&mut self, declared: &[String]) {
        for word in declared.iter().rev() {
            let name = word.trim_start_matches('!');
            if name == word {
                self.present.insert(name.into());
            } else {
                self.present.remove(name);
                self.denied.insert(name.into());
            }
        }
    }

    /// Whether a feature is available, if that can be told.
    pub fn decide(&self, name: &str) -> Option<bool> {
        if matches_any(name, &self.present) {
            return Some(true);
        }
        let within = |table: &[(&str, &str)]| table.iter().any(|(known, _)| *known == name);
        let of_device = is_among(OF_DEVICE, name) || within(&BY_FLAG) || within(&BY_EXTENSION) || within(&BY_NAME);
        let absent = self.denied.contains(name)
            || is_among(OF_RUNNER, name)
            || of_device && self.known != Known::Nothing
            || within(&BY_GENERATION) && self.known == Known::All;
        absent.then_some(false)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::yaml::plain_yaml;

    const DEVICE: &str = "Description: Intel(R) Toy\nGPUGeneration: Intel Gen7-10\nFeatures:\n  shaderInt64: true\n  \
                          shaderFloat16: false\n  shaderSharedInt64Atomics: true\n\
                          Extensions:\n- ExtensionName: VK_EXT_mesh_shader\n";

    #[test]
    fn a_listed_device_settles_the_features_of_the_suite_and_no_others() {
        let features = Features::of_offloader("Clang", Some(&plain_yaml(DEVICE).unwrap()));
        for (names, decided) in [
            (
                "Vulkan Clang SM_6_6 Int64 Int64GroupSharedAtomics Intel Intel-Gen-10 MeshShader VK_EXT_{{.*}}",
                Some(true),
            ),
            ("DirectX DXC Clang-Vulkan Half NV Intel-Gen-Current VK_KHR_x WaveSize_32 goldenimage", Some(false)),
            ("Int8 half SM_7_0 {{Q.*}}", None),
        ] {
            names.split(' ').for_each(|name| assert_eq!(features.decide(name), decided, "{name}"));
        }
    }

    #[test]
    fn what_no_runner_reports_is_undecided_until_it_is_declared() {
        let mut features = Features::of_offloader("DXC", None);
        let decide = |features: &Features| ["Half", "NV", "Metal", "DXC"].map(|name| features.decide(name));
        assert_eq!(decide(&features), [None, None, Some(false), Some(true)]);
        features.declare(&["Half", "!NV", "!DXC"].map(String::from));
        assert_eq!(decide(&features), [Some(true), Some(false), Some(false), Some(false)]);

        let generation = |vendor: &str| Features::of_slang([vendor.to_owned()].into()).decide("Intel-Gen-10");
        assert_eq!((generation("Intel"), generation("Lavapipe")), (None, Some(false)));
    }
}
