//! Saves what a cell displayed in its session's folder.

use std::io::Cursor;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use dashr_sdk::message::Image;
use dashr_sdk::prelude::*;
use image::ImageReader;
use sha2::{Digest, Sha256};

pub fn save(session_folder: &Utf8Path, encoded: &str) -> Result<Image> {
    let unreadable = || Code::Failed.error("it is not a PNG, JPEG, GIF or WebP file");
    let bytes = BASE64_STANDARD.decode(encoded).map_err(|_| unreadable())?;
    let format = image::guess_format(&bytes).map_err(|_| unreadable())?;
    let reader = ImageReader::with_format(Cursor::new(&bytes), format);
    let (width, height) = reader.into_dimensions().map_err(|_| unreadable())?;
    let folder = session_folder.join("images");
    let extension = format.extensions_str().first().ok_or_else(unreadable)?;
    let path = folder.join(format!("{}.{extension}", hex::encode(&Sha256::digest(&bytes)[..8])));
    std::fs::create_dir_all(folder)?;
    std::fs::write(&path, &bytes)?;
    Ok(Image::new(path, format.to_mime_type(), width, height))
}
