//! A body as its consumer would read it: out of a framework's wrapper, and inflated.

use std::{
    borrow::Cow,
    io::{self, Read},
};

use flate2::read::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};
use ruzstd::decoding::StreamingDecoder;

use super::ParkedMessage;

/// A few bytes can inflate to gigabytes.
pub(crate) const MAX_INFLATED_BYTES: usize = 16 << 20;

/// A body that is not what the broker holds.
pub(crate) struct Content<'a> {
    pub(crate) bytes: Cow<'a, [u8]>,
    /// The compression, or else the framework whose wrapper it was in.
    pub(crate) from: &'static str,
    /// Why `bytes` is only its start.
    pub(crate) problem: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Compression {
    Gzip,
    Zlib,
    /// Without zlib's header, so that only `content_encoding` can tell.
    BareDeflate,
    Zstd,
}

impl ParkedMessage {
    /// `None` where that is the body itself.
    pub(crate) fn content(&self) -> Option<Content<'_>> {
        if let Some(labels) = &self.labels {
            return labels.decoded_from.map(|from| Content {
                bytes: self.body().into(),
                from,
                problem: None,
            });
        }
        let framed = self.findings.framed.as_deref();
        let unwrapped = framed.and_then(|it| Some((it.report.body.as_deref()?, it.format.name)));
        let body = unwrapped.map_or(self.body(), |(body, _)| body);
        let encoding = self.own_properties().content_encoding().as_ref();
        inflate(body, encoding.map_or("", |it| it.as_str())).or_else(|| {
            let (body, from) = unwrapped?;
            Some(Content {
                bytes: body.into(),
                from,
                problem: None,
            })
        })
    }
}

/// Frameworks name the compression in headers of their own, or wrongly, so the first bytes decide.
fn inflate(body: &[u8], encoding: &str) -> Option<Content<'static>> {
    let is_named = |name: &str| encoding.to_ascii_lowercase().contains(name);
    let compression = match body {
        [0x1f, 0x8b, ..] => Compression::Gzip,
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Compression::Zstd,
        [0x78, 0x01 | 0x5e | 0x9c | 0xda, ..] => Compression::Zlib,
        _ if is_named("deflate") => Compression::BareDeflate,
        _ => return None,
    };
    let mut bytes = Vec::new();
    let problem = match compression.read(body, &mut bytes) {
        // Text can start as zlib does, and a publisher may name a compression and not use it.
        Err(_) if str::from_utf8(body).is_ok() => return None,
        Err(error) => Some(format!("it is damaged: {error}")),
        Ok(()) if bytes.len() > MAX_INFLATED_BYTES => Some(format!(
            "only the first {} MiB are inflated",
            MAX_INFLATED_BYTES >> 20
        )),
        Ok(()) => None,
    };
    bytes.truncate(MAX_INFLATED_BYTES);
    if let Err(cut) = str::from_utf8(&bytes)
        && problem.is_some()
        && cut.error_len().is_none()
    {
        bytes.truncate(cut.valid_up_to());
    }
    Some(Content {
        bytes: bytes.into(),
        from: compression.name(),
        problem,
    })
}

impl Compression {
    fn name(self) -> &'static str {
        match self {
            Self::Gzip => "gzip",
            Self::Zlib | Self::BareDeflate => "deflate",
            Self::Zstd => "zstd",
        }
    }

    /// Stops one byte past the limit.
    fn read(self, mut body: &[u8], to: &mut Vec<u8>) -> io::Result<()> {
        fn append(from: impl Read, to: &mut Vec<u8>) -> io::Result<()> {
            let room = MAX_INFLATED_BYTES + 1 - to.len();
            from.take(room as u64).read_to_end(to).map(drop)
        }
        match self {
            Self::Gzip => append(MultiGzDecoder::new(body), to),
            Self::Zlib => append(ZlibDecoder::new(body), to),
            Self::BareDeflate => append(DeflateDecoder::new(body), to),
            Self::Zstd => {
                while !body.is_empty() && to.len() <= MAX_INFLATED_BYTES {
                    append(
                        StreamingDecoder::new(&mut body).map_err(io::Error::other)?,
                        to,
                    )?;
                }
                Ok(())
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use flate2::read::{DeflateEncoder, GzEncoder, ZlibEncoder};
    use ruzstd::encoding::{CompressionLevel, compress_to_vec};

    use super::*;

    fn compressed(plain: &[u8]) -> [(Vec<u8>, &'static str); 4] {
        let all = |from: &mut dyn Read| {
            let mut bytes = Vec::new();
            from.read_to_end(&mut bytes).unwrap();
            bytes
        };
        let level = flate2::Compression::fast();
        [
            (all(&mut GzEncoder::new(plain, level)), "gzip:UTF-8"),
            (all(&mut ZlibEncoder::new(plain, level)), "utf-8"),
            (all(&mut DeflateEncoder::new(plain, level)), "Deflate"),
            (compress_to_vec(plain, CompressionLevel::Fastest), ""),
        ]
    }

    #[test]
    fn each_compression_is_inflated_and_damage_is_named() {
        let plain = "größe ".repeat(500);
        for (body, encoding) in compressed(plain.as_bytes()) {
            let whole = inflate(&body, encoding).unwrap();
            assert_eq!((&*whole.bytes, whole.problem), (plain.as_bytes(), None));
            let cut = inflate(&body[..body.len() - 9], encoding).unwrap();
            assert!(
                cut.problem.unwrap().starts_with("it is damaged"),
                "{encoding}"
            );
        }
    }

    #[test]
    fn a_bomb_is_cut_at_the_limit_between_characters() {
        let [(body, _), ..] = compressed("€".repeat(MAX_INFLATED_BYTES / 3 + 9).as_bytes());
        let content = inflate(&body, "").unwrap();
        assert_eq!(content.bytes.len(), MAX_INFLATED_BYTES / 3 * 3);
        assert_eq!(
            content.problem.unwrap(),
            "only the first 16 MiB are inflated"
        );
    }

    #[test]
    fn text_is_left_alone_whatever_it_is_called() {
        assert!(inflate(b"x^2 + y^2", "").is_none());
        assert!(inflate(br#"{"sku":"A-1"}"#, "deflate").is_none());
        assert!(inflate(b"{}", "gzip").is_none());
    }
}
