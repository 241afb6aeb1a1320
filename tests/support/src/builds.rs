//! xtask, and what it builds, each made once in a test program.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::{Arc, Mutex, OnceLock};

use crate::root;

/// Tells a test that runs again on a simulated board where xtask is, so that it need not ask cargo.
pub(crate) const XTASK_VARIABLE: &str = "JETKERN_TEST_XTASK";

#[track_caller]
pub(crate) fn succeed(command: &mut Command) -> Output {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(output.status.success(), "{command:?} failed:\n{}", String::from_utf8_lossy(&output.stderr));
    output
}

pub(crate) fn xtask_path() -> &'static Path {
    static PATH: OnceLock<PathBuf> = OnceLock::new();
    PATH.get_or_init(|| env::var_os(XTASK_VARIABLE).map_or_else(build_xtask, PathBuf::from))
}

/// The cargo that built the tests.
pub fn cargo() -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    // As in a loopback login; a test program that is started by hand does not inherit it.
    cargo.envs(option_env!("RUSTUP_TOOLCHAIN").map(|name| ("RUSTUP_TOOLCHAIN", name)));
    // Build scripts that watch the test's own package variables would run again.
    for (name, _) in
        env::vars().filter(|(name, _)| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
    {
        cargo.env_remove(name);
    }
    cargo
}

fn build_xtask() -> PathBuf {
    let mut cargo = cargo();
    cargo.current_dir(root()).args([
        "build",
        "--quiet",
        "--package",
        "xtask",
        "--message-format=json-render-diagnostics",
    ]);
    let messages = succeed(&mut cargo).stdout;
    let messages = serde_json::Deserializer::from_slice(&messages).into_iter::<serde_json::Value>();
    let program =
        messages.flatten().filter_map(|message| Some(message["executable"].as_str()?.into())).last();
    program.expect("cargo names the program that it built")
}

/// `cargo xtask`, without cargo's start-up time.
pub fn xtask() -> Command {
    Command::new(xtask_path())
}

fn built(flags: &[&str], kind: &str) -> PathBuf {
    static FOLDERS: Mutex<BTreeMap<String, Arc<OnceLock<PathBuf>>>> = Mutex::new(BTreeMap::new());
    let name = format!("{}{kind}", flags.join("-")).replace("--", "").replace('/', "_");
    let folder =
        FOLDERS.lock().expect("nothing panics with this lock").entry(name.clone()).or_default().clone();
    let build = || {
        let folder = xtask_path().with_file_name("test-builds").join(name);
        succeed(xtask().arg("build").args(flags).arg(kind).arg("--out").arg(&folder));
        folder
    };
    folder.get_or_init(build).clone()
}

/// The jetkern of `cargo xtask build FLAGS --dev`, such as `["--arch", "72", "--native"]`.
pub fn binary(flags: &[&str]) -> PathBuf {
    built(flags, "--dev").join("jetkern")
}

/// The kernel bundle of `cargo xtask build FLAGS`.
pub fn bundle(flags: &[&str]) -> Vec<u8> {
    std::fs::read(built(flags, "--bundle-only").join("kernels.bundle")).expect("xtask made the bundle")
}
