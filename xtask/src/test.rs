//! `cargo xtask test`: fetches the tools that the tests use, then runs them all.

use std::env;
use std::ffi::OsString;
use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use jetkern_targets::Gpu;

use crate::build::both;
use crate::toolchain::{TARGET, Toolchains};
use crate::workspace;

/// The CPU's float and INT8 kernels for Arm, with the oldest Jetson core, or its like, that must run them.
const ARM_KERNELS: [(&str, &str, &str); 2] =
    [("neon", "neon", "cortex-a57"), ("neon-f16", "neon-dot", "cortex-a76")];

#[derive(clap::Args)]
pub struct Args {
    /// Run only the CPU engine's tests, on the NEON kernels in f32, f16 and INT8, under qemu
    #[arg(long)]
    neon: bool,
    /// Passed on to `cargo test --workspace`: part of a test's name, for example
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    cargo_args: Vec<OsString>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let tools = Toolchains::new(false);
    if args.neon {
        return test_neon(&tools, &args.cargo_args).map(|()| ExitCode::SUCCESS);
    }
    fetch_tools(&tools);
    if args.cargo_args.is_empty() && !cfg!(target_arch = "aarch64") {
        test_all()?;
    } else {
        test_workspace(&args.cargo_args)?;
    }
    Ok(ExitCode::SUCCESS)
}

/// A test would fetch what it lacks too, but with the progress bar hidden by the test harness.
fn fetch_tools(tools: &Toolchains) {
    let compilers = Gpu::all().iter().map(|gpu| tools.nvcc_for(gpu.sm).map(drop));
    for error in compilers.chain([tools.cross().map(drop), tools.qemu().map(drop)]).filter_map(Result::err) {
        eprintln!("note: some tests will fail: {error:#}");
    }
}

/// The tests often wait, for a camera or for each other. That time goes to the NEON tests, and to the release
/// build that the last tests need.
fn test_all() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (neon_log, packages) = (folder.path().join("neon"), folder.path().join("packages"));
    let mut neon = in_idle_time(&neon_log)?.args(["test", "--neon"]).spawn().context("cannot run `nice`")?;
    let mut release = in_idle_time(Path::new("/dev/null"))?.args(["dist", "--out"]).arg(packages).spawn()?;
    let tested = test_workspace(&[]);
    // If it fails, so do the tests of `dist`, with the reason.
    release.wait()?;
    let neon_passed = neon.wait()?.success();
    eprint!("{}", String::from_utf8_lossy(&fs::read(neon_log)?));
    both(tested, neon_passed.then_some(()).context("the NEON tests failed")).map(drop)
}

/// xtask itself, at the lowest priority.
fn in_idle_time(log: &Path) -> Result<Command> {
    let (mut xtask, log) = (Command::new("nice"), File::create(log)?);
    xtask.args(["-n", "19"]).arg(env::current_exe()?).stdout(log.try_clone()?).stderr(log);
    Ok(xtask)
}

fn test_workspace(cargo_args: &[OsString]) -> Result<()> {
    workspace::run(workspace::cargo().args(["test", "--workspace", "--no-fail-fast"]).args(cargo_args))
}

fn test_neon(tools: &Toolchains, cargo_args: &[OsString]) -> Result<()> {
    let (cross, qemu, sysroot) = (tools.cross()?, tools.qemu()?, tools.sysroot()?);
    // As a TOML list, since cargo splits a runner's text at spaces.
    let runner = format!("target.{TARGET}.runner={}", toml::Value::try_from([qemu])?);
    for (floats, integers, core) in ARM_KERNELS {
        eprintln!("testing the {floats} float and {integers} INT8 kernels on an emulated {core}");
        let mut cargo = cross.cargo("test");
        // With `jetkern` selected too, the crates get its features, and a `--dev` build has compiled them already.
        cargo.args(["--config", &runner, "--package", "jetkern-cpu", "--package", "jetkern"]);
        cargo.args(["--test", "engine"]).args(cargo_args);
        cargo.env("QEMU_CPU", core).env("QEMU_LD_PREFIX", &sysroot);
        // The tests fail unless it is these that run.
        cargo.env("JETKERN_TEST_KERNELS", floats).env("JETKERN_TEST_INT8_KERNELS", integers);
        cargo.env_remove("JETKERN_CPU_ISA");
        workspace::run(&mut cargo).with_context(|| format!("the tests on an emulated {core} failed"))?;
    }
    Ok(())
}
