//! `jetkern track`: gives track ids to the JSON lines that `detect` printed.

mod line;
mod spans;

use std::collections::HashMap;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use jetkern_track::Tracker;

use crate::console::printable;
use crate::{Exit, Failure};
use line::Line;

/// For lines with no times, if no rate is given.
const USUAL_FPS: f64 = 30.0;
const LONGEST_LINE: u64 = 16 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// Lines from `jetkern detect --json` [default: standard input]
    file: Option<PathBuf>,
    /// Time each line by its frame number at this rate [default: the line's own time, or else 30]
    #[arg(long, value_name = "F", value_parser = parse_rate)]
    fps: Option<f64>,
    /// A box must score above this to start a track. Weaker boxes can only continue one
    #[arg(long, value_name = "T", default_value_t = 0.5, value_parser = parse_score)]
    threshold: f32,
}

fn parse_rate(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|&rate: &f64| rate.is_normal() && rate > 0.0)
        .ok_or("it must be a number above 0")
}

fn parse_score(text: &str) -> Result<f32, &'static str> {
    text.parse().ok().filter(|score| (0.0..=1.0).contains(score)).ok_or("it must be from 0 to 1")
}

pub fn run(args: Args) -> Result<Exit, Failure> {
    let (name, mut input) = open(args.file.as_deref())?;
    let mut job = Job { args: &args, sequences: HashMap::new(), has_guessed_fps: false, best_score: None };
    let (mut bytes, mut exit) = (Vec::new(), Exit::Done);
    for number in 1_u64.. {
        let failure = |problem: &dyn Display| {
            Failure::cannot_read(format_args!("line {number} of {name}"), printable(&problem.to_string()))
                .help("give it the lines that `jetkern detect --json` prints, in UTF-8")
        };
        bytes.clear();
        match input.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut bytes) {
            Ok(0) => break,
            Ok(length) if (length as u64) < LONGEST_LINE => {}
            Ok(_) => return Err(failure(&format!("it is over the limit of {} MiB", LONGEST_LINE >> 20))),
            Err(error) => return Err(Failure::cannot_read(name, error)),
        }
        match job.track(&bytes) {
            Ok(Some(line)) => say!("{line}")?,
            Ok(None) => {}
            // This is some other kind of file, and each of its lines would get the same message.
            Err(problem) if job.sequences.is_empty() => return Err(failure(&problem)),
            Err(problem) => exit = failure(&problem).report(),
        }
    }
    if let Some(best) = job.best_score.filter(|&best| best <= args.threshold) {
        note!("warning: no track was started, since the best score was {best}; lower --threshold");
    }
    Ok(exit)
}

fn open(file: Option<&Path>) -> Result<(String, Box<dyn BufRead>), Failure> {
    match file.filter(|&path| path != "-") {
        Some(path) => {
            let file = File::open(path).map_err(|error| Failure::cannot_read(path.display(), error))?;
            Ok((path.display().to_string(), Box::new(BufReader::new(file))))
        }
        None if io::stdin().is_terminal() => Err(Failure::new(Exit::Usage, "there are no lines to track")
            .help("name a file of them, or pipe them in: jetkern detect --json VIDEO | jetkern track")),
        None => Ok(("standard input".into(), Box::new(io::stdin().lock()))),
    }
}

struct Job<'a> {
    args: &'a Args,
    sequences: HashMap<String, Sequence>,
    has_guessed_fps: bool,
    best_score: Option<f32>,
}

/// The frames of one video, camera or folder of pictures.
struct Sequence {
    tracker: Tracker,
    lines: u64,
    last_time: Duration,
    has_gone_back: bool,
}

impl Job<'_> {
    /// The line with its ids, unless it is blank.
    fn track(&mut self, bytes: &[u8]) -> Result<Option<String>, String> {
        let Some(line) = Line::parse(bytes)? else { return Ok(None) };
        self.best_score = line.boxes.iter().map(|found| found.score).chain(self.best_score).reduce(f32::max);
        let (name, frame) = line.place();
        let sequence = self.sequences.entry(name.to_owned()).or_insert_with(|| Sequence {
            tracker: Tracker::new(self.args.threshold),
            lines: 0,
            last_time: Duration::ZERO,
            has_gone_back: false,
        });
        let frame = frame.unwrap_or(sequence.lines as f64);
        let seconds = self.args.fps.map(|fps| frame / fps).or(line.seconds()).unwrap_or_else(|| {
            if !std::mem::replace(&mut self.has_guessed_fps, true) {
                note!(
                    "warning: the lines have no times, so {USUAL_FPS} frames a second is a GUESS; give --fps"
                );
            }
            frame / USUAL_FPS
        });
        let time =
            Duration::try_from_secs_f64(seconds).map_err(|_| format!("{seconds} is no time in seconds"))?;
        if time < sequence.last_time && !std::mem::replace(&mut sequence.has_gone_back, true) {
            note!("warning: {}: time goes back at frame {frame}, so its tracks start again", printable(name));
        }
        sequence.lines += 1;
        sequence.last_time = time;
        Ok(Some(line.with_ids(sequence.tracker.update(&line.boxes, time))))
    }
}
