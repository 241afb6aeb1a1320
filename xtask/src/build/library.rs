//! Holds `libjetkern.so` to its header, and installs the two.

use std::collections::BTreeSet;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::{fs, io};

use anyhow::{Context, Result, ensure};
use goblin::elf::Elf;
use goblin::elf::section_header::SHN_UNDEF;
use goblin::elf::sym::STB_LOCAL;
use jetkern_kernels::Bundle;
use jetkern_kernels::compile::write_atomically;
use jetkern_targets::Version;

use super::audit;
use super::binary::{self, Product};
use crate::workspace;

/// What a linker looks for.
pub const NAME: &str = "libjetkern.so";
/// What a linked program asks for.
pub const SONAME: &str = "libjetkern.so.1";
pub const HEADER: &str = "runtime/c/include/jetkern.h";

pub const PRODUCT: Product =
    Product { cargo_args: &["--package", "jetkern-c", "--lib"], file: "libjetkern_c.so" };

/// The binary's audit, and the library's own.
pub fn check(library: &[u8], bundle: &Bundle, board_glibc: Option<Version>) -> Result<()> {
    audit::check(library, &bundle.manifest.images, board_glibc).context(NAME)?;
    let faults = interface_faults(&Elf::parse(library)?, &header()?);
    ensure!(faults.is_empty(), "{NAME} fails the audit:\n  {}", faults.join("\n  "));
    Ok(())
}

/// Puts it in `folder` under both its names, with its header.
pub fn install(library: &[u8], folder: &Path) -> Result<()> {
    binary::install(library, &folder.join(NAME))?;
    write_atomically(&folder.join("jetkern.h"), header()?.as_bytes())?;
    let link = folder.join(SONAME);
    // An older copy under this name would be loaded in the new one's place.
    let cleared = fs::remove_file(&link).or_else(|error| match error.kind() {
        io::ErrorKind::NotFound => Ok(()),
        _ => Err(error),
    });
    cleared.and_then(|()| symlink(NAME, &link)).with_context(|| format!("cannot write {}", link.display()))
}

pub fn header() -> Result<String> {
    fs::read_to_string(workspace::root().join(HEADER)).with_context(|| format!("cannot read {HEADER}"))
}

/// A stray export, such as one of the driver's names, would take the place of its host program's own.
fn interface_faults(elf: &Elf, header: &str) -> Vec<String> {
    let code = header.lines().filter(|line| !line.trim_start().starts_with("//"));
    let declared: BTreeSet<_> = code
        .filter_map(|line| line.split_once('(')?.0.rsplit([' ', '*']).next())
        .filter(|name| name.starts_with("jetkern_"))
        .collect();
    let exported: BTreeSet<_> = (elf.dynsyms.iter())
        .filter(|symbol| symbol.st_shndx != SHN_UNDEF as usize && symbol.st_bind() != STB_LOCAL)
        .filter_map(|symbol| elf.dynstrtab.get_at(symbol.st_name))
        .collect();
    let strays =
        exported.difference(&declared).map(|name| format!("it exports {name}, which its header lacks"));
    let missing =
        declared.difference(&exported).map(|name| format!("it lacks {name}, which its header declares"));
    let misnamed = (elf.soname != Some(SONAME)).then(|| format!("its SONAME is not {SONAME}"));
    strays.chain(missing).chain(misnamed).collect()
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn the_exports_must_be_the_headers_functions() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("a.c"), "void jetkern_a(void) {} void cuInit(void) {}").unwrap();
        workspace::output(Command::new("cc").current_dir(&folder).args(["-shared", "a.c"])).unwrap();
        let library = fs::read(folder.path().join("a.out")).unwrap();
        let header = "// Unlike jetkern_c(), it:\nvoid jetkern_a(void);\nchar *jetkern_b(int a);";
        assert_eq!(
            interface_faults(&Elf::parse(&library).unwrap(), header),
            [
                "it exports cuInit, which its header lacks",
                "it lacks jetkern_b, which its header declares",
                "its SONAME is not libjetkern.so.1"
            ]
        );
    }
}
