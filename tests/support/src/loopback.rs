//! A real OpenSSH server on loopback, whose account is a simulated board.

use std::collections::BTreeMap;
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::Duration;
use std::{env, fs, thread};

use tempfile::TempDir;

use crate::builds::{succeed, xtask, xtask_path};
use crate::{root, skip};

const SSHD: &str = "/usr/sbin/sshd";
/// The board's name in [`LoopbackBoard::ssh_config`].
pub const HOST: &str = "board";

pub struct LoopbackBoard {
    server: Child,
    folder: TempDir,
    /// The variables that the scripts in `tests/support/stand-ins` read.
    settings: BTreeMap<&'static str, String>,
}

impl LoopbackBoard {
    /// `None`, after saying that `test` is skipped, where OpenSSH's server is not installed.
    pub fn start(test: &str, board: &str, jetpack: &str, glibc: &str) -> Option<Self> {
        if !Path::new(SSHD).exists() {
            skip(test, "OpenSSH's server is not installed");
            return None;
        }
        let folder = TempDir::new().unwrap();
        install_stand_ins(folder.path());
        let server = start_server(folder.path());
        let mut this = Self { server, folder, settings: BTreeMap::new() };
        fs::create_dir(this.home()).unwrap();

        // The simulator builds and caches with the user's own tools, whatever the account's home is.
        for name in [
            "XDG_CACHE_HOME",
            "JETKERN_CACHE",
            "CARGO",
            "CARGO_HOME",
            "CARGO_TARGET_DIR",
            "CARGO_INCREMENTAL",
            "RUSTUP_HOME",
            // Without it, rustup obeys the rust-toolchain.toml that some crates ship, and may update the user's Rust.
            "RUSTUP_TOOLCHAIN",
        ] {
            env::var(name).into_iter().for_each(|value| this.set(name, value));
        }
        this.set("own_home", env::var("HOME").unwrap());
        this.set("own_path", env::var("PATH").unwrap());
        this.set("home", this.home().display());
        this.set("xtask", xtask_path().display());
        [("board", board), ("jetpack", jetpack), ("glibc", glibc)]
            .into_iter()
            .for_each(|(name, value)| this.set(name, value));
        Some(this)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Its name has everything that a shell or systemd might misread.
    pub fn home(&self) -> PathBuf {
        self.path("it's a \"$HOME\" 100%h")
    }

    pub fn ssh_config(&self) -> PathBuf {
        self.path("ssh_config")
    }

    /// Changes how later logins behave. An empty value is as good as none.
    pub fn set(&mut self, name: &'static str, value: impl ToString) {
        self.settings.insert(name, value.to_string());
        let lines =
            self.settings.iter().map(|(name, value)| format!("{name}='{}'\n", value.replace('\'', r"'\''")));
        fs::write(self.path("settings"), lines.collect::<String>()).unwrap();
    }

    /// `cargo xtask`, with an `ssh` in PATH that knows [`HOST`].
    pub fn xtask(&self) -> Command {
        let mut command = xtask();
        let path = env::var_os("PATH").unwrap();
        command.env(
            "PATH",
            env::join_paths([self.path("client")].into_iter().chain(env::split_paths(&path))).unwrap(),
        );
        command
    }
}

impl Drop for LoopbackBoard {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}

fn install_stand_ins(folder: &Path) {
    let sources = root().join("tests/support/stand-ins");
    fs::create_dir(folder.join("stand-ins")).unwrap();
    fs::create_dir(folder.join("client")).unwrap();
    symlink(sources.join("ssh"), folder.join("client/ssh")).unwrap();
    let links = [
        ("account", &["account"][..]),
        ("timeout", &["timeout"]),
        ("systemctl", &["systemctl"]),
        ("identity", &["uname", "getconf", "loginctl"]),
        ("tripwire", &["tripwire", "tar", "sha256sum", "mv", "ln", "install"]),
    ];
    for (source, names) in links {
        names
            .iter()
            .for_each(|name| symlink(sources.join(source), folder.join("stand-ins").join(name)).unwrap());
    }
}

fn start_server(folder: &Path) -> Child {
    for key in ["host_key", "user_key"] {
        succeed(
            Command::new("ssh-keygen").args(["-q", "-t", "ed25519", "-N", "", "-f"]).arg(folder.join(key)),
        );
    }
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let (at, port) = (folder.display(), address.port());
    let write = |name: &str, text: String| fs::write(folder.join(name), text).unwrap();
    write(
        "known_hosts",
        format!("[127.0.0.1]:{port} {}", fs::read_to_string(folder.join("host_key.pub")).unwrap()),
    );
    write(
        "sshd_config",
        format!(
            "ListenAddress {address}\nHostKey {at}/host_key\nAuthorizedKeysFile {at}/user_key.pub\nPidFile none\n\
             StrictModes no\nUsePAM no\nPasswordAuthentication no\nForceCommand {at}/stand-ins/account\n\
             SetEnv HOME={at}\n"
        ),
    );
    write(
        "ssh_config",
        format!(
            "Host {HOST}\nHostName 127.0.0.1\nPort {port}\nIdentityFile {at}/user_key\nBatchMode yes\n\
             UserKnownHostsFile {at}/known_hosts\nKexAlgorithms curve25519-sha256\n"
        ),
    );

    // Run as root, sshd insists on this folder, which its service would have made.
    let _ = fs::create_dir_all("/run/sshd");
    let mut command = Command::new(SSHD);
    let server = command
        .args(["-D", "-f"])
        .arg(folder.join("sshd_config"))
        .arg("-E")
        .arg(folder.join("sshd.log"))
        .spawn()
        .unwrap();
    let listens = (0..600)
        .any(|_| TcpStream::connect(address).map_err(|_| thread::sleep(Duration::from_millis(50))).is_ok());
    assert!(listens, "sshd does not listen: {:?}", fs::read_to_string(folder.join("sshd.log")));
    server
}
