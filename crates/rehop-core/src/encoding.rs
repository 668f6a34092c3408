//! The one place where the bytes of a file or a pipe become text.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};

/// The way out for text that [`decode`] does not read.
pub const CONVERT: &str = "convert UTF-32 with `iconv -f UTF-32 -t UTF-8`, and UTF-16 with \
    `iconv -f UTF-16LE -t UTF-8`";

const REPLACEMENT: &[u8] = "\u{fffd}".as_bytes();

/// UTF-8, or UTF-16 with a byte order mark, as UTF-8 without a mark.
///
/// Invalid UTF-8 passes as it is, and invalid UTF-16 becomes U+FFFD. The caller refuses both.
pub fn decode<R: Read>(bytes: R) -> DecodeReaderBytes<R, Vec<u8>> {
    DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(bytes)
}

/// The decoded lines of a stream.
#[derive(Debug)]
pub struct Lines<R> {
    text: BufReader<DecodeReaderBytes<BufReader<R>, Vec<u8>>>,
    /// Then each U+FFFD and each NUL is the stream's own.
    is_passed_as_it_is: bool,
}

impl<R: Read> Lines<R> {
    pub fn new(bytes: R) -> io::Result<Self> {
        let mut bytes = BufReader::new(bytes);
        Ok(Self {
            is_passed_as_it_is: !matches!(bytes.fill_buf()?, [0xfe | 0xff, ..]),
            text: BufReader::new(decode(bytes)),
        })
    }

    /// Appends the next line with its line break, or `most` bytes of it, and gives their number.
    pub fn read(&mut self, most: usize, into: &mut Vec<u8>) -> io::Result<usize> {
        (&mut self.text).take(most as u64).read_until(b'\n', into)
    }

    /// Whether the line may not say what the stream does, which was invalid UTF-16, or UTF-32.
    pub fn is_garbled(&self, line: &[u8]) -> bool {
        !self.is_passed_as_it_is
            && (line.contains(&0) || line.windows(3).any(|bytes| bytes == REPLACEMENT))
    }
}
