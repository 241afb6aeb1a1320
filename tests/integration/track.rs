//! `jetkern track`, and the library's tracker.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::time::Duration;

use serde_json::{Value, json};

use crate::detection::{Done, Folder, built_in};

/// A line with one box, 40 wide, at each of `lefts`.
fn line(mut fields: Value, lefts: &[u64]) -> String {
    let found = |x: &u64| json!({"class_id": 1, "label": "person", "score": 0.9, "box": [x, 0, x + 40, 100]});
    fields["detections"] = lefts.iter().map(found).collect();
    format!("{fields}\n")
}

fn track(flags: &str, lines: impl AsRef<[u8]>) -> Done {
    let folder = Folder::new();
    folder.write("saved.jsonl", lines);
    folder.run(&format!("track saved.jsonl {flags}"))
}

/// Each line's, with 0 for none.
fn ids(done: &Done) -> Vec<Vec<u64>> {
    let id = |found: &Value| found.get("track_id").map_or(0, |id| id.as_u64().unwrap());
    done.lines().iter().map(|line| line["detections"].as_array().unwrap().iter().map(id).collect()).collect()
}

#[test]
fn each_source_is_tracked_alone_and_its_lines_are_otherwise_kept() {
    let at = |source, frame, left| line(json!({"source": source, "frame": frame, "mine": [1.5]}), &[left]);
    let lines = [at("a", 0, 0), at("b", 0, 500), at("a", 1, 2), at("b", 1, 502), at("c", 2, 4)].concat();
    let done = track("--fps 25", &lines).exits(0);
    assert_eq!(ids(&done), [[0], [0], [1], [1], [0]]);
    assert_eq!((done.stdout.replace(",\"track_id\":1", ""), &*done.stderr), (lines, ""));
    assert_eq!(track("--fps 25", &done.stdout).stdout, done.stdout);
}

#[test]
fn time_comes_from_the_flag_or_else_the_position_or_else_the_capture_time() {
    // By the clock that is named, there is a long outage before the last frame.
    let lines = |slow: &str, quick: &str| -> String {
        let at = |frame: u32| json!({"frame": frame, slow: frame.pow(9), quick: f64::from(frame) / 25.0});
        (0..3).map(|frame| line(at(frame), &[0])).collect()
    };
    let last_id = |flags, slow, quick| ids(&track(flags, lines(slow, quick)).exits(0))[2][0];
    assert_eq!(last_id("", "position", "capture_time"), 0);
    assert_eq!(last_id("", "capture_time", "position"), 1);
    assert_eq!(last_id("", "capture_time", "other"), 0);
    assert_eq!(last_id("--fps 25", "position", "capture_time"), 1);
    track("", lines("some", "other")).exits(0).says("give --fps");
    track("", lines("position", "other").repeat(2)).exits(0).says("time goes back at frame 0");
    track("--threshold 0.95", lines("position", "other")).exits(0).says("the best score was 0.9");
}

#[test]
fn the_pictures_of_a_folder_are_one_sequence() {
    let folder = Folder::new();
    (1..=5).for_each(|number| folder.write(format!("frames/{number}.jpg"), built_in("sample.jpg")));
    let done = track("--fps 10", folder.detect("frames").exits(0).stdout).exits(0);
    assert_eq!(ids(&done)[4], [1, 2, 3]);
}

#[test]
fn a_bad_line_is_named_and_the_others_are_tracked() {
    let good = |frame| line(json!({"frame": frame}), &[0]);
    for (bad, why) in [
        (&good(1)[..40], "ends before"),
        ("warning: something", "not a JSON object"),
        (r#"{"frame":1}"#, "missing field `detections`"),
        (r#"{"detections":[[1,0.9,[0,0,1,1]]]}"#, "not a JSON object"),
        (&good(1).replace("id\":1", "id\":1.5"), "class_id 1.5 is not a whole number"),
        (&good(1).replace("0.9", "90"), "score 90 is not from 0 to 1"),
        (&good(1).replace("[0,", "[50,"), "not left, top, right and bottom"),
        (&line(json!({"position": -1}), &[]), "-1 is no time"),
        (&line(json!({}), &[0; 10_001]), "limit of 10000 boxes"),
    ] {
        let done = track("", format!("{}{bad}\n{}", good(0), good(2)));
        assert_eq!(ids(&done.exits(4).says("line 2 of saved.jsonl").says(why)), [[0], [1]]);
    }
    assert_eq!(track("", built_in("sample.jpg")).exits(4).says("not UTF-8").stderr.lines().count(), 2);
    Folder::new().run("track /dev/zero").exits(4).says("limit of 16 MiB");
    Folder::new().run("track --fps 0").exits(2).says("above 0");
}

#[test]
fn lines_saved_on_windows_give_the_same() {
    let lines: String = (0..3).map(|frame| line(json!({"frame": frame}), &[0])).collect();
    let saved = format!("\u{feff}{}", lines.replace('\n', "\r\n\r\n"));
    assert_eq!(track("", saved).exits(0).stdout, track("", lines).stdout);
}

#[test]
fn a_line_comes_out_before_the_next_goes_in() {
    let mut child =
        crate::jetkern().arg("track").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (sent, mut got) = (line(json!({"position": 0}), &[0]), String::new());
    child.stdin.as_mut().unwrap().write_all(sent.as_bytes()).unwrap();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut got).unwrap();
    assert_eq!(got, sent);
    assert!(child.wait().unwrap().success());
}

#[test]
fn the_library_keeps_a_weak_box_only_if_it_continues_a_track() {
    let mut detector = jetkern::builder().device(jetkern::Device::Cpu).threads(1).load().unwrap();
    let codes = detector.detect(jetkern::Picture::sample().frame()).unwrap();
    let mut tracker = jetkern::Tracker::new(0.5).unwrap();
    let mut frame = |number: u64, scores: [f32; 3]| {
        let mut found = codes.clone();
        found.iter_mut().zip(scores).for_each(|(found, score)| found.score = score);
        tracker.update(&mut found, Duration::from_millis(40 * number));
        found.iter().map(|found| (found.score, found.track_id)).collect::<Vec<_>>()
    };
    assert_eq!(frame(0, [0.9, 0.2, 0.2]), [(0.9, None)]);
    assert_eq!(frame(1, [0.9, 0.2, 0.2]), [(0.9, Some(1))]);
    assert_eq!(frame(2, [0.2, 0.9, 0.2]), [(0.2, Some(1)), (0.9, None)]);
    assert_eq!(jetkern::Tracker::new(50.0).unwrap_err().kind(), jetkern::ErrorKind::InvalidArgument);
}
