//! Reads and writes pictures and `.npy` tensors, and draws detections.
//!
//! Invariant: a header's sizes are checked against the file's length before anything is allocated.

mod decode;
mod draw;
mod encode;
mod exif;
pub mod npy;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use jetkern_frame::FrameError;

pub use decode::{decode, decode_within, is_named_as_picture};
pub use draw::{Mark, draw};
pub use encode::{Encoding, encode, encode_jpeg, is_own_output};

/// Of a picture or a tensor.
pub const MAX_FILE_BYTES: u64 = 1 << 30;

/// Why a file cannot be read. The caller adds its name.
#[derive(Debug, thiserror::Error)]
pub enum MediaError {
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("it is empty")]
    Empty,
    #[error("it is {found}, not {wanted}")]
    OtherKind { found: &'static str, wanted: &'static str, help: &'static str },
    #[error("it is cut short or damaged ({0})")]
    Damaged(String),
    #[error("it is over the limit of {} MiB", .limit >> 20)]
    FileTooLarge { limit: u64 },
    #[error("its {}x{} pixels are over the limit of {} million", .size[0], .size[1], .limit / 1_000_000)]
    TooManyPixels { size: [usize; 2], limit: usize },
    #[error(transparent)]
    Pixels(#[from] FrameError),
    #[error("{problem}")]
    Unsupported { problem: String, help: &'static str },
}

impl MediaError {
    /// Whether the file may be sound, and be read where there is more memory.
    pub fn is_out_of_memory(&self) -> bool {
        match self {
            Self::Io(error) => error.kind() == io::ErrorKind::OutOfMemory,
            other => matches!(other, Self::Pixels(FrameError::OutOfMemory { .. })),
        }
    }

    /// The way forward, where there is one.
    pub fn help(&self) -> Option<&'static str> {
        match self {
            Self::OtherKind { help, .. } | Self::Unsupported { help, .. } => Some(help),
            Self::Empty | Self::Damaged(_) | Self::Pixels(FrameError::Empty { .. }) => {
                Some("copy or download it again")
            }
            Self::TooManyPixels { .. }
            | Self::Pixels(FrameError::TooManyPixels { .. } | FrameError::OutOfMemory { .. }) => {
                Some("scale it down")
            }
            Self::Io(_) | Self::FileTooLarge { .. } | Self::Pixels(_) => None,
        }
    }
}

/// Reads a file of at most `limit` bytes. A pipe or device that goes on for longer is refused too.
pub fn read_file(path: &Path, limit: u64) -> Result<Vec<u8>, MediaError> {
    let file = File::open(path)?;
    let length = file.metadata()?.len();
    if length > limit {
        return Err(MediaError::FileTooLarge { limit });
    }
    let mut bytes = reserve(length as usize)?;
    file.take(limit + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit { Err(MediaError::FileTooLarge { limit }) } else { Ok(bytes) }
}

/// An empty vector with room for `count` elements, or an error where `with_capacity` would abort.
fn reserve<T>(count: usize) -> Result<Vec<T>, MediaError> {
    let mut room = Vec::new();
    room.try_reserve_exact(count)
        .map_err(|_| FrameError::OutOfMemory { bytes: count.saturating_mul(size_of::<T>()) })?;
    Ok(room)
}
