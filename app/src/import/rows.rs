//! The lines of a dsh log, plain or in zstd frames.

use std::borrow::Cow;
use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind, Read};
use std::sync::LazyLock;

use dashr_sdk::prelude::*;
use regex::bytes::{Captures, Regex};
use serde::de::DeserializeOwned;

use super::error::ImportError;

pub const MAX_BYTES: u64 = 2 << 30;
pub const MAX_LINE_BYTES: u64 = 64 << 20;
const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];
const BUFFER_BYTES: usize = 1 << 17;

/// The first line.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Header {
    pub cwd: Option<Utf8PathBuf>,
    #[serde(default)]
    pub created_at: u64,
}

/// An event, or a packed run of chunks.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    #[serde(rename = "type")]
    pub kind: String,
    #[serde(alias = "seq0")]
    pub seq: Option<u64>,
    #[serde(alias = "time0")]
    pub time: Option<u64>,
    #[serde(default)]
    pub data: Value,
    #[serde(default)]
    pub surface_op: Value,
}

pub struct Rows {
    reader: Box<dyn BufRead + Send>,
    /// The number of the last whole line that was read, from 1.
    pub line: u64,
    /// How much has been read, once decompressed.
    pub bytes: u64,
    /// Whether the file ends inside a line or a frame, as it does after a crash.
    pub is_cut: bool,
}

impl Rows {
    /// Opens a log and reads its header. The content says whether it is compressed, not the name.
    pub fn open(path: &Utf8Path) -> Result<(Self, Header), ImportError> {
        let file = File::open(path)?;
        if file.metadata()?.len() > MAX_BYTES {
            return Err(ImportError::TooLarge);
        }
        let mut file = BufReader::with_capacity(BUFFER_BYTES, file);
        let reader: Box<dyn BufRead + Send> = if file.fill_buf()?.starts_with(&ZSTD_MAGIC) {
            Box::new(BufReader::with_capacity(BUFFER_BYTES, zstd::Decoder::with_buffer(file)?))
        } else {
            Box::new(file)
        };
        let mut rows = Self { reader, line: 0, bytes: 0, is_cut: false };
        let first: Value = rows.read().ok().flatten().ok_or(ImportError::NoLog)?;
        match (first["type"].as_str(), &first["version"]) {
            (Some("session"), version) if *version == 0 => {
                let header = Header::deserialize(&first).map_err(|it| damaged(rows.line, it))?;
                Ok((rows, header))
            }
            (Some("session"), version) if version.is_u64() && first["createdAt"].is_u64() => {
                Err(ImportError::Version(version.clone()))
            }
            _ if dashr_sdk::sessions::Header::deserialize(&first).is_ok() => Err(ImportError::Ours),
            _ => Err(ImportError::NoLog),
        }
    }

    /// The next line that is not blank, unless the file has ended or is cut inside it.
    pub fn read<T: DeserializeOwned>(&mut self) -> Result<Option<T>, ImportError> {
        let mut line = Vec::new();
        while !self.is_cut {
            line.clear();
            let number = self.line + 1;
            match (&mut self.reader).take(MAX_LINE_BYTES + 1).read_until(b'\n', &mut line) {
                Ok(0) => break,
                Ok(_) => {}
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => self.is_cut = true,
                Err(error) => return Err(damaged(number, error)),
            }
            self.bytes += line.len() as u64;
            if line.len() as u64 > MAX_LINE_BYTES {
                return Err(ImportError::LongLine(number));
            } else if self.bytes > MAX_BYTES {
                return Err(ImportError::TooLarge);
            }
            let json = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
            if json.is_empty() {
                self.line += u64::from(!self.is_cut);
                continue;
            }
            match serde_json::from_slice(json)
                .or_else(|_| serde_json::from_slice(&without_lone_surrogates(json)))
            {
                Ok(value) => {
                    self.line = number;
                    return Ok(Some(value));
                }
                Err(_) if !line.ends_with(b"\n") => self.is_cut = true,
                Err(cause) => return Err(damaged(number, cause)),
            }
        }
        Ok(None)
    }
}

/// JavaScript cuts text between the halves of a character, and writes the half that is left.
fn without_lone_surrogates(json: &[u8]) -> Cow<'_, [u8]> {
    const ESCAPE: &str = r"(?-u)\\\\|\\u[dD][89abAB]..\\u[dD][c-fC-F]..|(\\u[dD][89a-fA-F]..)";
    static ESCAPES: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(ESCAPE).ok());
    let mend = |escape: &Captures| escape.get(1).map_or(&escape[0], |_| br"\ufffd").to_vec();
    ESCAPES.as_ref().map_or(json.into(), |escapes| escapes.replace_all(json, mend))
}

fn damaged(line: u64, cause: impl ToString) -> ImportError {
    // serde_json counts lines within the one line that it was given, and quotes values whole.
    let cause = cause.to_string().replace(" at line 1 column", " at column");
    ImportError::Damaged { line, cause: dashr_sdk::text::clip(&cause, 200) }
}
