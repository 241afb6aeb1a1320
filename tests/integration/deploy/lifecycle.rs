//! What works when nothing goes wrong.

use std::os::unix::fs::symlink;

use jetkern_test_support::{Simulated, skip};

use super::*;

/// Deploys the aarch64 binary twice and goes back, seeing `image` chosen on the board.
fn whole_cycle(board: &LoopbackBoard, facts: &[&str], image: &str) {
    verb(board, "probe").check(true, facts);
    verb(board, "status").check(false, &["nothing is deployed"]);
    let out = board.path("built");
    let built = run(board.xtask().args(["build", "--dev", "--host", HOST, "--out"]).arg(&out))
        .check(true, &[image])
        .text;
    let build_id = built.split_once(", build ").unwrap().1.split_once(')').unwrap().0;

    run(&mut deploy(board)).check(true, &["release  1", build_id, "built-in"]);
    run(deploy(board).arg("--model").arg(model(board, "second"))).check(true, &["release  2", "second"]);
    assert_eq!(
        fs::read(board.home().join(".local/bin/jetkern")).unwrap(),
        fs::read(out.join("jetkern")).unwrap()
    );
    verb(board, "rollback").check(true, &["release  1", "built-in"]);
    verb(board, "status").check(true, &["release  1", build_id, "earlier  none"]);
    verb(board, "rollback").check(false, &["no earlier release"]);
}

#[test]
fn a_xavier_is_probed_deployed_to_and_rolled_back() {
    let Some(board) = xavier("a_xavier_is_probed_deployed_to_and_rolled_back") else { return };
    whole_cycle(
        &board,
        &["xavier", "sm_72", "CUDA 11.4", "tegra/libcuda.so.1", "glibc    2.31", "nvcc     none"],
        "sm72-cubin-11.8",
    );
}

#[test]
fn a_tx2_gets_a_cubin_from_its_own_toolkit() {
    let Some(mut board) =
        LoopbackBoard::start("a_tx2_gets_a_cubin_from_its_own_toolkit", "tx2", "4.6", "2.27")
    else {
        return;
    };
    let config =
        Simulated::new("tx2", "4.6").command("printenv").arg("JETKERN_SIMULATOR").output().unwrap().stdout;
    let config: serde_json::Value = serde_json::from_slice(&config).unwrap();
    let toolkit = board.path("cuda");
    fs::create_dir(&toolkit).unwrap();
    for name in ["nvcc", "ptxas"] {
        fs::copy(root().join("tests/support/stand-ins/old-ptxas"), toolkit.join(name)).unwrap();
    }
    board.set("extra_path", toolkit.display());
    board.set("real_ptxas", "false");
    run(board.xtask().args(["build", "--bundle-only", "--host", HOST, "--out"]).arg(board.path("bundle")))
        .check(true, &["the board gets no cubin", "sm62-ptx"]);
    board.set("real_ptxas", config["ptxas"].as_str().unwrap());
    whole_cycle(&board, &["tx2", "sm_62", "L4T 32.", "nvcc     CUDA 10.2"], "sm62-cubin-10.2");
    run(Simulated::new("tx2", "4.6").command(board.path("built/jetkern")).arg("doctor"))
        .check(true, &["sm62-cubin-10.2: machine code"]);
}

#[test]
fn a_login_builds_the_simulator_with_the_tests_own_rust() {
    let Some(board) = xavier("a_login_builds_the_simulator_with_the_tests_own_rust") else { return };
    let mut ssh = Command::new("ssh");
    ssh.arg("-F").arg(board.ssh_config()).args([HOST, "echo \"rust=$RUSTUP_TOOLCHAIN.\""]);
    run(&mut ssh).check(true, &[&format!("rust={}.", std::env::var("RUSTUP_TOOLCHAIN").unwrap_or_default())]);
}

#[test]
fn a_changed_host_key_is_refused() {
    let Some(board) = xavier("a_changed_host_key_is_refused") else { return };
    let known = fs::read_to_string(board.path("known_hosts")).unwrap();
    let other_key = fs::read_to_string(board.path("user_key.pub")).unwrap();
    fs::write(board.path("known_hosts"), format!("{} {other_key}", known.split(' ').next().unwrap()))
        .unwrap();
    verb(&board, "probe").check(false, &["Host key verification failed", "cannot log in to board"]);
}

#[test]
fn a_few_releases_are_kept_in_the_order_in_which_they_ran() {
    let Some(board) = xavier("a_few_releases_are_kept_in_the_order_in_which_they_ran") else { return };
    run(quick_deploy(&board, &model(&board, "a")).arg("--dry-run"))
        .check(true, &["would upload", "model/a.toml"]);
    assert!(entries(&board.home()).is_empty());

    for name in ["a", "b", "c", "d", "e"] {
        run(&mut quick_deploy(&board, &model(&board, name))).check(true, &[]);
    }
    let releases = releases_root(&board).join("releases");
    run(Command::new("touch").args(["-d", "1970-01-02"]).arg(releases.join("4"))).check(true, &[]);
    assert_eq!(entries(&releases), ["2", "3", "4", "5"]);
    verb(&board, "rollback").check(true, &["release  4"]);

    // With no --model the board's stays, and what is there already is not added again.
    run(deploy(&board).arg("--binary").arg(binary(&["--arch", "72", "--native"])))
        .check(true, &["keeping the model d", "release  4"]);
    run(&mut quick_deploy(&board, &model(&board, "f"))).check(true, &["earlier  4, 3, 2"]);
    fs::write(releases.join("4/model/d.toml"), "").unwrap();
    verb(&board, "rollback").check(true, &["release 4, which is damaged", "release  3"]);

    fs::write(releases_root(&board).join("format"), "2\n").unwrap();
    run(&mut quick_deploy(&board, &model(&board, "g"))).check(false, &["has format 2"]);
}

#[test]
fn another_copy_in_path_or_in_the_service_is_pointed_out() {
    let Some(mut board) = xavier("another_copy_in_path_or_in_the_service_is_pointed_out") else { return };
    let old = board.path("old");
    fs::create_dir(&old).unwrap();
    symlink("/bin/true", old.join("jetkern")).unwrap();
    board.set("extra_path", old.display());
    run(quick_deploy(&board, &model(&board, "a")).args(["--service", "csi://0"]))
        .check(true, &["another copy", "old/jetkern"]);
    board.set("service_process", std::process::id());
    verb(&board, "status").check(false, &["not the current release"]);
    board.set("service_process", "");
    board.set("service_state", "activating");
    verb(&board, "status").check(false, &["the service is not detecting", "journalctl"]);
    // JetPack 3's systemd would not start a user's service that has this.
    assert!(!fs::read_to_string(unit_file(&board)).unwrap().contains("WorkingDirectory"));
}

#[test]
fn odd_paths_and_inputs_stay_text_in_the_shell_and_in_the_unit() {
    const TEST: &str = "odd_paths_and_inputs_stay_text_in_the_shell_and_in_the_unit";
    let Some(board) = xavier(TEST) else { return };
    let name = "my \"model\" $(touch x) 'v2'";
    let labels = board.path("names $HOME.txt");
    fs::write(&labels, "a code\n").unwrap();
    let input = "rtsp://me:p$$ %w\"d@cam/`touch x`; it's\\";
    let mut command = quick_deploy(&board, &model(&board, name));
    command.arg("--labels").arg(labels).args([
        "--dir",
        "the $dir's \"name\"",
        "--service",
        input,
        "--",
        "--threshold",
        "0.7",
    ]);
    let said = run(&mut command).check(true, &[name, "active (user service"]);
    assert!(!said.text.contains("p$$"));
    assert_eq!(entries(&board.home()), [".config", ".local", "the $dir's \"name\""]);
    let current = board.home().join("the $dir's \"name\"/current");
    run(crate::jetkern()
        .args(["detect", "--model"])
        .arg(current.join("model"))
        .arg(root().join("models/qr/sample.jpg")))
    .check(true, &["a code"]);
    assert_eq!(fs::metadata(unit_file(&board)).unwrap().permissions().mode() & 0o777, 0o600);

    if !Path::new("/usr/bin/systemd-analyze").exists() {
        return skip(TEST, "systemd-analyze is not installed");
    }
    let unit = board.path("jetkern.service");
    fs::copy(unit_file(&board), &unit).unwrap();
    fs::set_permissions(&unit, fs::Permissions::from_mode(0o644)).unwrap();
    let verify = |level| {
        run(Command::new("systemd-analyze").arg("verify").arg(&unit).env("SYSTEMD_LOG_LEVEL", level))
            .check(true, &[])
            .text
    };
    assert_eq!(verify("warning"), "");
    // systemd prints the command as it parsed it, quoted for a shell, and with `$` still doubled.
    let dump = verify("debug");
    let parsed = dump.lines().find_map(|line| line.trim().strip_prefix("Command Line: /bin/sh")).unwrap();
    let words =
        run(Command::new("sh").args(["-c", &format!("printf '%s\\n' {parsed}")])).text.replace("$$", "$");
    let [program, model] = ["jetkern", "model"].map(|name| current.join(name).display().to_string());
    let expected = [
        &program,
        "detect",
        "--device",
        "gpu",
        "--json",
        "--model",
        &model,
        "--threshold",
        "0.7",
        "--",
        input,
    ];
    assert_eq!(words.lines().skip(3).collect::<Vec<_>>(), expected);
}
