//! Reads the text files that people hand over, whichever editor saved them.
//!
//! Invariant: this is the only place where a file's bytes become text.

#![forbid(unsafe_code)]

pub mod prototext;

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// Why a file is no usable text. The caller adds its name.
#[derive(Debug, thiserror::Error)]
pub enum TextError {
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("it is over the limit of {} MiB", .limit >> 20)]
    TooLarge { limit: u64 },
    #[error("line {line} is not {encoding}; save the file as UTF-8")]
    Malformed { line: usize, encoding: &'static str },
    #[error("it is not text; save it as plain UTF-8")]
    Binary,
}

/// UTF-8, or what a byte order mark says. Malformed bytes become U+FFFD.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// The text of a file of at most `limit` bytes, as [`plain`] gives it.
pub fn read(path: &Path, limit: u64) -> Result<String, TextError> {
    let file = File::open(path)?;
    let mut bytes = Vec::new();
    // A pipe or a device has no length, and may never end.
    if file.metadata()?.len() > limit || file.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
        return Err(TextError::TooLarge { limit });
    }
    plain(&bytes)
}

/// Like [`decode`], but with `\n` line ends, and refusing what is malformed or is no text.
pub fn plain(bytes: &[u8]) -> Result<String, TextError> {
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if text.contains('\0') {
        return Err(TextError::Binary);
    }
    // Old DOS editors end a file with Ctrl-Z, and joined files have a byte order mark in the middle.
    let mut text = text.trim_end_matches('\x1a').replace('\u{feff}', "");
    if text.contains('\r') {
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace('\r', "\n");
    }
    if is_malformed {
        let line = 1 + text.lines().take_while(|line| !line.contains(char::REPLACEMENT_CHARACTER)).count();
        return Err(TextError::Malformed { line, encoding: encoding.name() });
    }
    if text.contains(|c: char| c.is_control() && !c.is_whitespace()) {
        return Err(TextError::Binary);
    }
    Ok(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn byte_order_marks_and_line_ends_make_no_difference() {
        for bytes in [
            &b"a\n\xc3\xa9\n"[..],
            b"\xef\xbb\xbfa\r\n\xc3\xa9\r\n",
            b"a\r\r\n\xef\xbb\xbf\xc3\xa9\n",
            b"a\r\xc3\xa9\r\x1a",
            b"\xff\xfea\0\r\0\n\0\xe9\0\n\0",
            b"\xfe\xff\0a\0\n\0\xe9\0\n",
        ] {
            assert_eq!(plain(bytes).unwrap(), "a\né\n");
        }
    }

    #[test]
    fn other_encodings_and_binary_files_are_refused() {
        let problem = |bytes| plain(bytes).unwrap_err().to_string();
        assert!(problem(b"a\ncaf\xe9").starts_with("line 2 is not UTF-8"));
        assert!(problem(b"\xff\xfea").starts_with("line 1 is not UTF-16"));
        assert!(problem(b"a\0\n\0").contains("not text"));
    }

    #[test]
    fn a_file_that_never_ends_is_refused() {
        assert!(matches!(read(Path::new("/dev/zero"), 1 << 10), Err(TextError::TooLarge { .. })));
    }
}
