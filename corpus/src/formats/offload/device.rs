//! Running a shader: with the suite's own `offloader`, or through Slang on any Vulkan device.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use opwatch_model::Difference;
use serde::Deserialize;

use super::Test;
use super::features::Features;
use crate::base::adapters;
use crate::base::host::{Call, Exit, Finished, Host};
use crate::base::row::LineError;
use crate::base::scrub::gist;
use crate::base::yaml::plain_yaml;

/// The Python that `opwatch install offload` sets up, or else the usual one.
const PYTHON: &str = r#"python=${OPWATCH_OFFLOAD:-${XDG_DATA_HOME:-$HOME/.local/share}/opwatch/offload}/bin/offload-python
[ -x "$python" ] || python=python3
exec "$python""#;

/// What came of running a test.
pub enum Ran {
    /// The final bytes of the buffers, by name.
    Buffers(BTreeMap<String, Vec<u8>>),
    /// `offloader` compared the results itself. These failed, with their actual elements.
    Graded(BTreeMap<String, Vec<u128>>),
    Failed(Difference, String),
    Unsupported(String),
}

enum Runner {
    Slang(tempfile::TempDir),
    Offloader { compiler: &'static str },
}

pub struct Device<'a> {
    host: &'a dyn Host,
    timeout: Duration,
    runner: Runner,
    pub name: String,
    pub features: Features,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Reply {
    device: String,
    features: BTreeSet<String>,
    buffers: BTreeMap<String, String>,
    error: Option<String>,
    unsupported: Option<String>,
}

fn failure(finished: &Finished) -> Ran {
    match finished.exit {
        Exit::TimedOut => Ran::Failed(Difference::Timeout, "timed out".into()),
        exit if exit.signal().is_some() => Ran::Failed(Difference::Crash, exit.to_string()),
        _ => Ran::Failed(Difference::Rejected, format!("error: {}", gist(&finished.err()))),
    }
}

/// The results that `offloader` says failed, and the elements that it found.
fn mismatches(stderr: &str) -> BTreeMap<String, Vec<u128>> {
    let result = |report: &str| {
        let actual = report.split_once("representation of Actual Buffer Values:").map_or("", |(_, rest)| rest);
        let lists = actual.lines().skip(1).take_while(|line| !line.contains("Mismatch") && !line.contains("error"));
        let words = lists
            .flat_map(|line| line.split([' ', ',', '[', ']']))
            .filter_map(|word| u128::from_str_radix(word.strip_prefix("0x")?, 16).ok());
        (report.lines().next().unwrap_or_default().trim().to_owned(), words.collect())
    };
    stderr.split("Test failed:").skip(1).map(result).collect()
}

/// `offloader`'s first Vulkan device, if there is an `api-query` to describe it.
fn query(host: &dyn Host, timeout: Duration) -> Result<Option<serde_json::Value>> {
    if host.find("api-query").is_none() {
        host.log("there is no api-query on PATH, so the device's features are unknown unless `features` names them");
        return Ok(None);
    }
    let finished = host.run(Call { argv: vec!["api-query".into()], timeout, ..Call::default() })?;
    ensure!(finished.exit == Exit::Code(0), "api-query ended with {}: {}", finished.exit, gist(&finished.err()));
    let listed = plain_yaml(&finished.out())
        .map_err(|LineError(line, cause)| anyhow!("line {line} of api-query's answer can't be read: {cause}"))?;
    let device = listed["Devices"].as_array().into_iter().flatten().find(|device| device["API"] == "Vulkan");
    Ok(Some(device.context("api-query lists no Vulkan device")?.clone()))
}

impl<'a> Device<'a> {
    pub fn open(host: &'a dyn Host, timeout: Duration) -> Result<Self> {
        if host.find("offloader").is_some() {
            let compiler = ["clang-dxc", "dxc"].into_iter().find(|name| host.find(name).is_some());
            let compiler = compiler
                .context("missing tool dxc or clang-dxc, which the offloader on PATH needs to compile shaders")?;
            let features =
                Features::of_offloader(if compiler == "dxc" { "DXC" } else { "Clang" }, query(host, timeout)?.as_ref());
            let name = format!("offloader, with {compiler}");
            return Ok(Self { host, timeout, runner: Runner::Offloader { compiler }, name, features });
        }
        let dir = adapters::unpack()?;
        let finished =
            host.run(Call::shell(PYTHON, &[&dir.path().to_string_lossy(), "offload.runner", "--features"], timeout))?;
        let Ok(Reply { device, features, .. }) = serde_json::from_slice(&finished.stdout) else {
            bail!("there is no device to run shaders on ({}): {}", finished.exit, finished.err().trim());
        };
        let features = Features::of_slang(features);
        Ok(Self { host, timeout, runner: Runner::Slang(dir), name: format!("Slang on {device}"), features })
    }

    fn call(&self, words: impl IntoIterator<Item = impl Into<String>>) -> Result<Finished> {
        self.host.run(Call {
            argv: words.into_iter().map(Into::into).collect(),
            timeout: self.timeout,
            ..Call::default()
        })
    }

    pub fn run(&self, test: &Test) -> Result<Ran> {
        match &self.runner {
            Runner::Slang(dir) => {
                let request =
                    serde_json::json!({ "source": test.source, "flags": test.flags, "pipeline": test.pipeline.json });
                let finished = self.host.run(
                    Call::shell(PYTHON, &[&dir.path().to_string_lossy(), "offload.runner"], self.timeout)
                        .feeding(request.to_string()),
                )?;
                Ok(match serde_json::from_slice(&finished.stdout) {
                    Ok(Reply { error: Some(said), .. }) => {
                        Ran::Failed(Difference::Rejected, format!("error: {}", gist(&said)))
                    }
                    Ok(Reply { unsupported: Some(why), .. }) => {
                        Ran::Unsupported(format!("the Slang runner can't run this: {why}"))
                    }
                    Ok(Reply { buffers, .. }) => Ran::Buffers(
                        buffers
                            .into_iter()
                            .filter_map(|(name, digits)| Some((name, hex::decode(digits).ok()?)))
                            .collect(),
                    ),
                    Err(_) => failure(&finished),
                })
            }
            Runner::Offloader { compiler } => {
                let dir = tempfile::tempdir()?;
                let [source, pipeline, object] = ["source.hlsl", "pipeline.yaml", "shader.o"]
                    .map(|name| dir.path().join(name).to_string_lossy().into_owned());
                std::fs::write(&source, &test.source)?;
                std::fs::write(&pipeline, &test.yaml)?;
                let flags = test.flags.iter().map(String::as_str);
                let compiled = self.call(
                    [compiler, "-spirv", "-fspv-target-env=vulkan1.3"]
                        .into_iter()
                        .chain(flags)
                        .chain(["-Fo", &object, &source]),
                )?;
                let finished = if compiled.exit == Exit::Code(0) {
                    self.call(["offloader", "-api", "vk", &pipeline, &object])?
                } else {
                    compiled
                };
                let failed = mismatches(&finished.err());
                if test.printed && finished.exit == Exit::Code(0) {
                    let printed = finished.out();
                    let buffers = super::pipeline::read(&printed[printed.find("---").unwrap_or(0)..], 1)
                        .map(|printed| printed.buffers)
                        .unwrap_or_default();
                    return Ok(Ran::Buffers(buffers.into_iter().map(|(name, buffer)| (name, buffer.bytes)).collect()));
                }
                Ok(if finished.exit == Exit::Code(0) || !failed.is_empty() {
                    Ran::Graded(failed)
                } else {
                    failure(&finished)
                })
            }
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn offloaders_report_gives_each_failed_result_its_elements() {
        let report = "Test failed: A\nULP: 2\nFull Hex representation of Expected Buffer Values:\n[ 0x1 ]\nFull Hex representation of Actual Buffer Values:\n[ 0x2, 0xff ]\nTest failed: B\n";
        assert_eq!(super::mismatches(report), [("A".into(), vec![2, 255]), ("B".into(), vec![])].into());
    }
}
