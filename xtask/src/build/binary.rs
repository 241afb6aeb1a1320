//! Has cargo link jetkern around a bundle.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use jetkern_kernels::compile::write_atomically;
use jetkern_kernels::{Bundle, sha256};

use super::Args;
use crate::toolchain::Cross;
use crate::workspace::{self, run};

/// Something that cargo links.
pub struct Product {
    pub cargo_args: &'static [&'static str],
    pub file: &'static str,
}

pub const PROGRAM: Product =
    Product { cargo_args: &["--package", "jetkern", "--bin", "jetkern"], file: "jetkern" };

/// The bytes of each product: for aarch64 with `cross`, else for this machine. One cargo makes them all, since
/// link-time optimisation keeps only one core busy for each.
pub fn link(
    products: &[&Product],
    bundle: &Bundle,
    cross: Option<&Cross>,
    args: &Args,
) -> Result<Vec<Vec<u8>>> {
    let target_dir = workspace::target_dir();
    let bundle_path = store(bundle)?;

    let (mut cargo, output_dir) = match cross {
        Some(cross) => (cross.cargo("build"), cross.output_dir()),
        None => {
            // Shares its compiled dependencies with plain `cargo build`, but not the finished binary.
            // A profile setting of its own also gives the root package files of its own, so that
            // neither kind of build undoes the other.
            let (mut cargo, output_dir) = (workspace::cargo(), target_dir.join("native"));
            let profile = if args.dev { "dev" } else { "release" };
            cargo.args(["build", "--config", &format!("profile.{profile}.package.jetkern.codegen-units=4")]);
            // With any such setting, cargo forgets the profile's own `strip` for that package.
            cargo.args(["--config", "profile.release.package.jetkern.strip=true"]);
            cargo.args(args.offline.then_some("--offline"));
            cargo.arg("--target-dir").arg(&output_dir).env("CARGO_BUILD_BUILD_DIR", &target_dir);
            (cargo, output_dir)
        }
    };
    cargo
        .args(products.iter().flat_map(|product| product.cargo_args))
        .args((!args.dev).then_some("--release"));
    cargo.args(args.pinned.then_some("--locked"));
    let folder = output_dir.join(if args.dev { "debug" } else { "release" });

    // cargo's own lock ends before the binary is read, and another build may be waiting to replace it.
    let _turn = workspace::lock(&folder.with_extension("lock"))?;
    run(cargo.env("JETKERN_BUNDLE", bundle_path))?;
    let files = products.iter().map(|product| folder.join(product.file));
    files.map(|file| fs::read(&file).with_context(|| format!("cannot read {}", file.display()))).collect()
}

/// A file for build.rs to embed. It is named by its contents, so cargo notices any change, whatever the clocks say.
pub fn store(bundle: &Bundle) -> Result<PathBuf> {
    let bytes = bundle.to_bytes();
    let path = workspace::target_dir().join("bundles").join(sha256(&bytes));
    if !fs::read(&path).is_ok_and(|stored| stored == bytes) {
        write_atomically(&path, &bytes)?;
    }
    Ok(path)
}

/// Replaces `path` at a stroke, even while the old binary runs.
pub fn install(program: &[u8], path: &Path) -> Result<()> {
    let install = || -> Result<()> {
        let folder = path.parent().context("it has no folder")?;
        fs::create_dir_all(folder)?;
        let mut draft =
            tempfile::Builder::new().permissions(Permissions::from_mode(0o755)).tempfile_in(folder)?;
        draft.write_all(program)?;
        Ok(draft.into_temp_path().persist(path)?)
    };
    install().with_context(|| format!("cannot write {}", path.display()))
}
