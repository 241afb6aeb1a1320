//! `cargo xtask build`: what goes into a build, and what it refuses.

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::{env, fs};

use jetkern_kernels::bundle::SECTION;
use jetkern_kernels::{Bundle, ImageKind, catalog};
use jetkern_targets::Identity;
use jetkern_test_support::{cargo, root, skip_optional};

use crate::{Toy, assert_has, cuda_home, fails, succeeds, xtask};

#[test]
fn each_build_embeds_what_its_drivers_can_load_and_no_more() {
    let toy = Toy::new();
    let builds: [(&str, &[&str]); 7] = [
        ("--board nano", &["sm53-ptx-6.0"]),
        ("--arch 6.2,sm_72", &["sm62-ptx-6.0", "sm72-cubin-11.8", "sm72-ptx-6.1", "sm53-ptx-6.0"]),
        ("--arch 72 --jetpack 4.6", &["sm72-ptx-6.1", "sm53-ptx-6.0"]),
        ("--arch 72 --no-ptx", &["sm72-cubin-11.8"]),
        ("--arch 87", &["sm87-cubin-12.2", "sm87-cubin-11.8", "sm87-ptx-7.4", "sm53-ptx-6.0"]),
        ("--board orin-nano --jetpack 6.2 --no-ptx", &["sm87-cubin-12.2"]),
        ("--board thor", &["sm110-cubin-13.0", "sm110-ptx-9.0", "sm53-ptx-6.0"]),
    ];
    for (flags, images) in builds {
        succeeds(&mut toy.build(&format!("{flags} --pinned --bundle-only")));
        assert_eq!(toy.image_names(), images, "{flags}");
    }
}

#[test]
fn a_board_or_jetpack_that_was_asked_for_and_has_no_image_fails_the_build() {
    let toy = Toy::new();
    let refusal = |flags| fails(&mut toy.build(&format!("{flags} --no-ptx --pinned --bundle-only")));
    assert_has(&refusal("--arch 62"), "no kernel image serves tx2 with JetPack 4.4-4.6");
    assert_has(&refusal("--arch 72 --jetpack 4.6,5.1"), "help: leave out --no-ptx");
    assert!(!toy.path("kernels.bundle").exists());
}

#[test]
fn a_kernel_that_the_sources_lack_fails_the_build() {
    let toy = Toy::new();
    let name = catalog::for_sm(53).next().unwrap().name;
    toy.set_header(&format!("#define VALUE 1\n#define {name} renamed"));
    assert_has(&fails(&mut toy.build("--arch 53 --bundle-only")), &format!("lacks the kernel {name}"));
}

#[test]
fn a_change_of_source_or_arch_never_leaves_stale_images_in_the_binary() {
    let toy = Toy::new();
    let build = |arch| {
        succeeds(&mut toy.build(&format!("--arch {arch} --native --dev")));
        let program = fs::read(toy.path("jetkern")).unwrap();
        let elf = goblin::elf::Elf::parse(&program).unwrap();
        let section = elf.section_headers.iter().find(|header| &elf.shdr_strtab[header.sh_name] == SECTION);
        let bundle = Bundle::parse(&program[section.unwrap().file_range().unwrap()]).unwrap();
        let first_ptx = bundle.manifest.images.iter().position(|image| image.kind == ImageKind::Ptx);
        (String::from_utf8(bundle.unpack(first_ptx.unwrap()).unwrap()).unwrap(), bundle.manifest.build_id)
    };
    let (first_ptx, first_id) = build(62);
    assert_has(&first_ptx, "1234567");
    assert_has(&first_ptx, ".target sm_62");

    toy.set_header("#define VALUE 7654321");
    let (edited_ptx, edited_id) = build(62);
    assert_has(&edited_ptx, "7654321");
    assert_ne!(edited_id, first_id);
    assert_has(&build(53).0, ".target sm_53");
}

#[test]
fn an_nvcc_that_cannot_target_the_sm_is_passed_over_with_the_reason() {
    let (toy, cuda_13) = (Toy::new(), cuda_home(110));
    let said = succeeds(toy.build("--arch 62 --bundle-only").env("CUDA_HOME", &cuda_13));
    assert_has(&said.stderr, "bin/nvcc is passed over: CUDA 13.0 cannot target sm_62");
    assert_has(&said.stdout, "sm62-ptx-6.0");

    let insisted = fails(toy.build("--arch 62 --bundle-only").arg("--nvcc").arg(cuda_13.join("bin/nvcc")));
    assert_has(&insisted, "CUDA 13.0 cannot target sm_62");
}

#[test]
fn the_users_nvcc_is_used_and_without_pip_jetpack_5_gets_ptx() {
    let toy = Toy::new();
    fs::write(toy.path("python3"), "#!/bin/sh\nexit 1\n").unwrap();
    fs::set_permissions(toy.path("python3"), fs::Permissions::from_mode(0o755)).unwrap();
    let path =
        format!("{}:{}/bin:{}", toy.path("").display(), cuda_home(72).display(), env::var("PATH").unwrap());
    let mut build = toy.build("--arch 72 --jetpack 5.1 --bundle-only");
    let said =
        succeeds(build.env("PATH", path).env_remove("CUDA_HOME").env("JETKERN_CACHE", toy.path("cache")));
    assert_has(&said.stderr, "JetPack 5 gets no cubin for sm_72");
    assert_has(&said.stderr, "there is no pip");
    assert!(!said.stderr.contains("fetching nvcc"), "{}", said.stderr);
    assert_eq!(toy.image_names(), ["sm72-ptx-6.1", "sm53-ptx-6.0"]);
}

#[test]
fn with_no_flags_the_build_is_for_the_simulated_board_that_it_runs_on() {
    for (board, jetpack, image) in [("tx2", "4.6", "sm62-ptx-6.0"), ("xavier", "5.1", "sm72-cubin-11.8")] {
        let toy = Toy::new();
        let mut sim = xtask(&format!("sim --board {board} --jetpack {jetpack} --"));
        succeeds(toy.add_to(sim.args([env!("CARGO_BIN_EXE_xtask"), "build", "--pinned", "--bundle-only"])));
        assert_eq!(toy.image_names()[0], image);
    }
}

#[test]
fn with_no_flags_and_no_jetson_the_build_lists_the_choices() {
    if Identity::of_this_machine().gpu.is_some() {
        return skip_optional("with_no_flags_and_no_jetson_the_build_lists_the_choices", "this is a Jetson");
    }
    let choices = fails(&mut xtask("build"));
    for choice in ["--arch 53", "--arch 62", "--arch 72", "--arch 87", "--arch 110", "xavier-nx"] {
        assert_has(&choices, choice);
    }
}

/// One feature that only the tests turn on would have them compile most of jetkern a second time.
#[test]
fn a_native_build_shares_its_compiled_crates_with_the_tests() {
    let crates = |selection: &str| -> BTreeSet<String> {
        let mut tree = cargo();
        tree.current_dir(root())
            .args(["tree", "--prefix=none", "--format={p} {f}"])
            .args(selection.split(' '));
        succeeds(&mut tree).stdout.lines().map(|line| line.trim_end_matches(" (*)").into()).collect()
    };
    let (tested, built) = (crates("--workspace"), crates("-p jetkern -p jetkern-c --edges=no-dev"));
    let others: Vec<_> = built.difference(&tested).collect();
    assert!(built.len() > 50 && others.is_empty(), "the tests give these more features: {others:#?}");
}
