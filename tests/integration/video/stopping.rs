//! Signals and a closed stdout.

use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::time::{Duration, Instant};

use super::{Camera, Running, eventually, send_signal, status_field, with_gstreamer};
use crate::detection::{Done, Folder, built_in};

/// Two seconds are promised, and a timer keeps that promise. The rest is for a loaded test machine.
const STOP_LIMIT: Duration = Duration::from_secs(4);
const TEST_PATTERN: &str = "gst:videotestsrc is-live=true pattern=black ! video/x-raw,width=64,height=64";

#[track_caller]
fn assert_gone(children: &[u32]) {
    assert!(!children.is_empty());
    assert!(eventually(|| children
        .iter()
        .all(|&pid| status_field(pid, "State").is_none_or(|state| state == "Z"))));
}

#[track_caller]
fn stop_with(signal: &str, running: Running) -> Done {
    let children = running.children();
    running.signal(signal);
    if signal == "TERM" {
        // As systemd does by default.
        children.iter().for_each(|&pid| send_signal(signal, pid));
    }
    let start = Instant::now();
    let done = running.finish().exits(0);
    println!("stopped in {:?}", start.elapsed());
    assert!(start.elapsed() < STOP_LIMIT);
    assert_gone(&children);
    done
}

#[test]
fn a_signal_ends_it_with_whole_lines_a_playable_video_and_no_child() {
    let Some(folder) = with_gstreamer() else { return };
    for signal in ["INT", "TERM", "HUP"] {
        let mut command = folder.detect_command(&format!("--size 64 --output-video {signal}.mp4"));
        // The tests themselves may be running under `nohup`.
        // SAFETY: `signal` is async-signal-safe, and the default action is no handler.
        unsafe {
            command.pre_exec(|| {
                libc::signal(libc::SIGHUP, libc::SIG_DFL);
                Ok(())
            })
        };
        let running = Running::start(command.arg(TEST_PATTERN));
        (0..3).for_each(|_| _ = running.next());
        let done = stop_with(signal, running);
        assert!(done.stdout.is_empty() || done.stdout.ends_with('\n'));
        let recorded = folder.detect(&format!("--size 64 {signal}.mp4")).exits(0);
        assert_eq!(recorded.lines().len(), 3 + done.lines().len());
    }
}

#[test]
fn a_signal_ends_it_while_the_camera_hangs_and_even_sigkill_leaves_no_child() {
    let Some(mut camera) = Camera::on(10) else { return };
    let [stopped, killed] = [camera.watch(""), camera.watch("")];
    stopped.next();
    killed.next();
    // With no frame to write, a child would never notice a broken pipe.
    camera.go("freeze");
    let children = killed.children();
    drop(killed);
    stop_with("TERM", stopped);
    assert_gone(&children);
}

#[test]
fn a_signal_ends_it_with_whole_lines_and_a_playable_video_while_nobody_reads() {
    let Some(folder) = with_gstreamer() else { return };
    folder.write("a.jpg", built_in("sample.jpg"));
    // A pipe may split a write of more than 4096 bytes.
    let mut command =
        folder.detect_command(&format!("--output-video out.mp4 --class-names {}", "x".repeat(3000)));
    let mut running = Running::unread(command.arg("gst:filesrc location=a.jpg ! jpegdec ! imagefreeze"));
    let mut stdout = BufReader::new(running.process.stdout.take().unwrap());
    stdout.read_line(&mut String::new()).unwrap();
    // Once the output is blocked, the network stops, and so does the reading of frames.
    let bytes_read = || {
        std::fs::read_to_string(format!("/proc/{}/io", running.process.id()))
            .unwrap()
            .lines()
            .next()
            .map(String::from)
    };
    running.wait_until_it_says("saving out.mp4");
    assert!(eventually(|| {
        let before = bytes_read();
        std::thread::sleep(Duration::from_secs(1));
        before == bytes_read()
    }));
    stop_with("TERM", running);
    let mut rest = String::new();
    stdout.read_to_string(&mut rest).unwrap();
    assert!(rest.is_empty() || rest.ends_with("]}\n"));
    assert!(folder.detect("out.mp4 --size 64").exits(0).lines().len() > rest.lines().count());
}

#[test]
fn a_closed_stdout_ends_it_quietly_even_with_nothing_to_print() {
    let Some(folder) = with_gstreamer() else { return };
    for format in ["--json", ""] {
        let mut running =
            Running::unread(folder.command(&format!("detect --cpu --size 64 {format}")).arg(TEST_PATTERN));
        running.wait_until_it_says("device ");
        running.process.stdout.take();
        let stderr = running.finish().exits(0).stderr;
        assert!(stderr.lines().last().unwrap().starts_with("device "), "{stderr}");
    }
}

#[test]
fn a_closed_stdout_ends_a_run_of_pictures_quietly() {
    let (folder, (reader, writer)) = (Folder::new(), std::io::pipe().unwrap());
    drop(reader);
    assert!(!Done::of(folder.detect_command("").stdout(writer)).exits(0).stderr.contains("error"));
}
