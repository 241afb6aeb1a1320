//! Pictures, folders and wildcards in; tables, JSON and drawn pictures out.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::process::Command;

use jetkern::Picture;
use serde_json::Value;

use super::{Done, Folder, SAMPLE_CODES, assert_boxes, boxes, built_in};

fn folder_with(names: &[&str]) -> Folder {
    let folder = Folder::new();
    names.iter().for_each(|name| folder.write(name, built_in("sample.jpg")));
    folder
}

fn sources(done: &Done) -> Vec<Value> {
    done.lines().iter().map(|line| line["source"].clone()).collect()
}

#[test]
fn with_no_model_and_no_input_the_samples_three_codes_are_found() {
    let frame = Folder::new().detect("").json();
    assert_boxes(&boxes(&frame), &SAMPLE_CODES, 0.85);
    let fields = ["source", "frame", "width", "height", "device"].map(|field| frame[field].to_string());
    assert_eq!(fields, ["\"sample.jpg\"", "0", "640", "480", "\"cpu\""]);
    assert_eq!(
        (&frame["detections"][0]["class_id"], &frame["detections"][0]["label"]),
        (&0.into(), &"qr-code".into())
    );
}

#[test]
fn the_table_has_a_row_for_each_box() {
    let table = Folder::new().run("detect --cpu").exits(0).stdout;
    assert!(table.starts_with("sample.jpg (640x480): 3 found\n"), "{table}");
    assert_eq!(table.matches("qr-code").count(), 3);
}

#[test]
fn a_frame_with_nothing_in_it_still_gets_its_line() {
    assert!(boxes(&Folder::new().detect("--threshold 1").json()).is_empty());
}

#[test]
fn a_flip_turns_the_picture_and_its_boxes() {
    let frame = Folder::new().detect("--input-flip clockwise").json();
    assert_eq!((&frame["width"], &frame["height"]), (&480.into(), &640.into()));
    assert_boxes(&boxes(&frame), &SAMPLE_CODES.map(|[x1, y1, x2, y2]| [480.0 - y2, x1, 480.0 - y1, x2]), 0.8);
}

#[test]
fn folders_and_wildcards_give_their_pictures_in_natural_order() {
    let folder = folder_with(&["in/f10.JPG", "in/f2.jpeg", "in/sub/f1.jpg", "in/[1].jpg"]);
    folder.write("in/._f2.jpeg", "a Mac's leftovers");
    folder.write("in/notes.txt", "");
    assert_eq!(
        sources(&folder.detect("in").exits(0).says("passing over 2")),
        ["in/[1].jpg", "in/f2.jpeg", "in/f10.JPG"]
    );
    assert_eq!(
        sources(&folder.detect("in/**/f?.jp* in/[1].jpg").exits(0)),
        ["in/f2.jpeg", "in/sub/f1.jpg", "in/[1].jpg"]
    );
    assert_eq!(sources(&folder.detect("in --max-frames 1").exits(0)), ["in/[1].jpg"]);
}

#[test]
fn bad_inputs_are_named_and_the_rest_are_processed() {
    let folder = folder_with(&["a.jpg", "z.jpg"]);
    folder.write("cut.jpg", &built_in("sample.jpg")[..20_000]);
    folder.write("page.png", "<html>");
    folder.write("empty/readme", "");
    let done = folder.detect("a.jpg cut.jpg missing.jpg page.png empty *.gif z.jpg").exits(4);
    assert_eq!(sources(&done), ["a.jpg", "z.jpg"]);
    done.says("cut.jpg: it is cut short")
        .says("missing.jpg: No such file")
        .says("page.png: it is a web page")
        .says("empty: the folder has no JPEG, PNG, BMP or WebP")
        .says("*.gif: no file matches")
        .says("5 of 7 inputs");
}

#[test]
fn a_folders_bmp_and_webp_are_read_and_drawn_as_png() {
    let folder = Folder::new();
    for (name, fixture) in [("in/a.BMP", "rgb.bmp"), ("in/a.webp", "lossy.webp")] {
        let fixtures = jetkern_test_support::root().join("tests/fixtures/pictures");
        folder.write(name, std::fs::read(fixtures.join(fixture)).unwrap());
    }
    assert_eq!(sources(&folder.detect("in --draw out").exits(0)), ["in/a.BMP", "in/a.webp"]);
    assert_eq!(folder.names_in("out"), ["a.BMP.png", "a.webp.png"]);
}

#[test]
fn a_last_argument_that_is_meant_as_the_output_points_to_draw() {
    let folder = folder_with(&["a.jpg"]);
    for output in ["out_%i.jpg", "out.mp4"] {
        let done = folder.detect(&format!("a.jpg {output}")).exits(4).says("use --draw DIR");
        assert_eq!(sources(&done), ["a.jpg"]);
    }
    assert!(!folder.detect("missing.jpg a.jpg").exits(4).stderr.contains("--draw"));
}

#[test]
fn odd_file_names_stay_text() {
    let folder = Folder::new();
    let name = OsStr::from_bytes(b"a \"b\"\n\\\xff.jpg");
    folder.write(name, built_in("sample.jpg"));
    assert_eq!(
        Done::of(folder.detect_command("--draw out").arg(name)).json()["source"],
        "a \"b\"\n\\\u{fffd}.jpg"
    );
    assert!(folder.path("out").join(name).is_file());
    assert_eq!(folder.run("detect --cpu a*").exits(0).stdout.lines().count(), 5);
}

#[test]
fn absurd_pictures_are_refused_under_a_memory_cap() {
    let folder = folder_with(&["good.jpg"]);
    let claiming = |side: u16, padding: usize| {
        let mut jpeg = built_in("sample.jpg");
        let header = jpeg.windows(3).position(|bytes| matches!(bytes, [0xff, 0xc0 | 0xc2, 0])).unwrap();
        jpeg[header + 5..header + 9].copy_from_slice(&[side.to_be_bytes(); 2].concat());
        jpeg.resize(jpeg.len() + padding, 0);
        jpeg
    };
    folder.write("endless.jpg", claiming(60_000, 0));
    folder.write("hollow.jpg", claiming(11_000, 0));
    folder.write("large.jpg", claiming(11_000, 1 << 20));
    std::fs::File::create(folder.path("sparse.png")).unwrap().set_len(3 << 30).unwrap();

    let mut capped = Command::new("sh");
    capped
        .current_dir(folder.path(""))
        .args(["-c", "ulimit -v 300000; exec \"$@\"", "sh"])
        .arg(crate::jetkern().get_program());
    capped.args(
        "detect --cpu --threads 1 --json endless.jpg hollow.jpg large.jpg sparse.png /dev/zero good.jpg"
            .split(' '),
    );
    let done = Done::of(&mut capped).exits(1);
    assert_eq!(sources(&done), ["good.jpg"]);
    done.says("limit is 128 million pixels")
        .says("cannot hold 11000x11000")
        .says("MB of memory")
        .says("limit of 1024 MiB");
}

#[test]
fn drawing_marks_the_boxes_and_keeps_the_format() {
    let folder = Folder::new();
    Picture::sample().save(folder.path("a.png")).unwrap();
    let frame = folder.detect("a.png --draw out").json();
    let (before, after) = (Picture::sample(), Picture::open(folder.path("out/a.png")).unwrap());
    let changed = |x: f64, y: f64| {
        let pixel = (y as usize * before.width() + x as usize) * 3;
        before.pixels()[pixel..][..3] != after.pixels()[pixel..][..3]
    };
    for [x1, y1, x2, y2] in boxes(&frame) {
        let middle = (y1 + y2) / 2.0;
        assert!(
            changed(x1 + 1.0, middle) && changed(x1 + 9.0, y1 - 6.0) && !changed((x1 + x2) / 2.0, middle)
        );
    }
}

#[test]
fn drawing_replaces_only_what_an_earlier_run_drew() {
    let folder = folder_with(&["a/x.jpg", "b/x.jpg", "out/x.jpg"]);
    for _ in 0..2 {
        folder.detect("a b --draw out").exits(0);
        assert_eq!(folder.names_in("out"), ["x-2.jpg", "x-3.jpg", "x.jpg"]);
        assert_eq!(folder.read("out/x.jpg"), built_in("sample.jpg"));
    }
    // A drawn picture that is an input is safe too, even before its turn.
    let drawn = folder.read("out/x-2.jpg");
    folder.detect("a out/x-2.jpg --input-flip vertical --draw ./out/").exits(0);
    assert_eq!(folder.read("out/x-2.jpg"), drawn);
    assert_eq!(folder.names_in("out"), ["x-2-2.jpg", "x-2.jpg", "x-3.jpg", "x.jpg"]);
}

#[test]
fn output_that_cannot_be_written_is_an_error() {
    let folder = folder_with(&["a.jpg"]);
    folder.detect("--draw a.jpg/out").exits(1).says("cannot write a.jpg/out");
    let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
    Done::of(folder.detect_command("").stdout(full)).exits(1).says("cannot write to standard output");
}

#[test]
fn a_named_pipe_holds_up_no_folder_or_wildcard() {
    let folder = Folder::new();
    folder.write("in/b.jpg", built_in("sample.jpg"));
    Done::of(std::process::Command::new("mkfifo").arg(folder.path("in/a.jpg"))).exits(0);
    for input in ["in", "in/*.jpg", "in/**"] {
        assert_eq!(folder.detect(input).exits(0).json()["source"], "in/b.jpg");
    }
}

#[test]
fn skip_empty_leaves_out_frames_with_no_boxes() {
    let count = |flags| Folder::new().detect(flags).exits(0).lines().len();
    assert_eq!(["--threshold 1", "--threshold 1 --skip-empty", "--skip-empty"].map(count), [1, 0, 1]);
}
