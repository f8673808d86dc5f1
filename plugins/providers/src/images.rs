//! Images within a provider's limits, or a line of text in their place.

use std::borrow::Cow;
use std::collections::HashMap;
use std::io::Cursor;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use dashr_sdk::message::{Block, Image, Message};
use dashr_sdk::prelude::*;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, ImageResult};
use parking_lot::Mutex;

use crate::history::Exchange;

/// Anthropic takes 5 MB of base64 for one image, and others take more.
const MAX_FILE_BYTES: usize = 3_500_000;
/// Gemini takes 20 MB in a request, and Anthropic 100 images.
const MAX_REQUEST_BYTES: usize = 16 << 20;
const MAX_REQUEST_IMAGES: usize = 96;
/// Old images are left out several at a time, because each such change costs a cache miss.
const DROP_TOGETHER: usize = 8;
const MAX_CACHE_BYTES: usize = 2 * MAX_REQUEST_BYTES;

/// An image as a `data:` URL.
pub struct Encoded {
    pub media_type: &'static str,
    pub url: String,
}

/// The images of one request. One that is absent is too old to be sent.
#[derive(Default)]
pub struct Pictures {
    can_see: bool,
    by_path: HashMap<Utf8PathBuf, Result<Arc<Encoded>, String>>,
}

/// A part of a user's message or of a result.
pub enum Piece<'a> {
    Text(Cow<'a, str>),
    Picture(&'a Encoded),
}

/// Encodes each image once, and not at every step.
#[derive(Default)]
pub struct Gallery(Mutex<HashMap<(Utf8PathBuf, u32), Arc<Encoded>>>);

impl Encoded {
    pub fn base64(&self) -> &str {
        self.url.split_once(',').unwrap_or_default().1
    }
}

impl Pictures {
    /// How much of a request they are.
    pub fn bytes(&self) -> usize {
        self.by_path.values().flatten().map(|encoded| encoded.url.len()).sum()
    }

    pub fn pieces<'a>(&'a self, message: &'a Message) -> impl Iterator<Item = Piece<'a>> {
        message.content.iter().filter_map(|block| match block {
            Block::Text { text } if !text.trim().is_empty() => Some(Piece::Text(text.into())),
            Block::Image(image) => Some(self.piece(image)),
            _ => None,
        })
    }

    /// The pieces of a call's result. There is always one.
    pub fn result<'a>(&'a self, exchange: &Exchange<'a>) -> Vec<Piece<'a>> {
        match exchange.placeholder() {
            Some(text) => vec![Piece::Text(text.into())],
            None => exchange.result.into_iter().flat_map(|result| self.pieces(result)).collect(),
        }
    }

    fn piece(&self, image: &Image) -> Piece<'_> {
        let why = match self.by_path.get(&image.path) {
            Some(Ok(encoded)) => return Piece::Picture(encoded),
            Some(Err(error)) => error,
            None if self.can_see => "newer images fill the request",
            None => "this model cannot see images",
        };
        let Image { path, width, height, .. } = image;
        Piece::Text(format!("[Image {path}, {width}x{height}, not shown: {why}]").into())
    }
}

impl Gallery {
    /// The newest images that fit in one request.
    pub async fn prepare(&self, messages: &[Arc<Message>], edge: u32) -> Result<Pictures> {
        let blocks = messages.iter().flat_map(|message| &message.content);
        let paths: Vec<_> = blocks
            .filter_map(|block| if let Block::Image(it) = block { Some(&it.path) } else { None })
            .collect();
        let (mut newest_first, mut bytes) = (Vec::new(), 0);
        for path in paths.iter().rev().take(MAX_REQUEST_IMAGES) {
            let encoded = self.encoded(path, edge).await?;
            bytes += encoded.as_ref().map_or(0, |encoded| encoded.url.len());
            if bytes > MAX_REQUEST_BYTES {
                break;
            }
            newest_first.push(((*path).clone(), encoded));
        }
        let dropped = (paths.len() - newest_first.len()).next_multiple_of(DROP_TOGETHER);
        if newest_first.len() > DROP_TOGETHER {
            newest_first.truncate(paths.len() - dropped);
        }
        Ok(Pictures { can_see: true, by_path: newest_first.into_iter().collect() })
    }

    async fn encoded(&self, path: &Utf8Path, edge: u32) -> Result<Result<Arc<Encoded>, String>> {
        let key = (path.to_owned(), edge);
        if let Some(known) = self.0.lock().get(&key) {
            return Ok(Ok(known.clone()));
        }
        let path = path.to_owned();
        let encoded = match tokio::task::spawn_blocking(move || encode(&path, edge)).await? {
            Ok(encoded) => Arc::new(encoded),
            Err(error) => return Ok(Err(format!("it cannot be read ({error})"))),
        };
        let mut cache = self.0.lock();
        if cache.values().map(|it| it.url.len()).sum::<usize>() > MAX_CACHE_BYTES {
            cache.clear();
        }
        cache.insert(key, encoded.clone());
        Ok(Ok(encoded))
    }
}

/// PNG and JPEG are the formats that every provider takes.
fn encode(path: &Utf8Path, edge: u32) -> ImageResult<Encoded> {
    let mut bytes = std::fs::read(path)?;
    let mut format = image::guess_format(&bytes)?;
    let reader = |bytes| ImageReader::with_format(Cursor::new(bytes), format);
    let (width, height) = reader(&bytes).into_dimensions()?;
    let is_too_wide = width.max(height) > edge;
    // Decoding also finds a damaged file, for which a provider would refuse every later request.
    let mut picture = reader(&bytes).decode()?;
    let is_common = matches!(format, ImageFormat::Png | ImageFormat::Jpeg);
    if is_too_wide || !is_common || bytes.len() > MAX_FILE_BYTES {
        let orientation = reader(&bytes).into_decoder()?.orientation()?;
        if is_too_wide {
            picture = picture.thumbnail(edge, edge);
        }
        picture.apply_orientation(orientation);
        if format != ImageFormat::Jpeg {
            format = ImageFormat::Png;
            bytes = written(&picture, format)?;
        }
        if format == ImageFormat::Jpeg || bytes.len() > MAX_FILE_BYTES {
            format = ImageFormat::Jpeg;
            bytes = written(&picture.to_rgb8().into(), format)?;
        }
    }
    let media_type = format.to_mime_type();
    Ok(Encoded { media_type, url: format!("data:{media_type};base64,{}", STANDARD.encode(bytes)) })
}

fn written(picture: &DynamicImage, format: ImageFormat) -> ImageResult<Vec<u8>> {
    let mut bytes = Cursor::new(Vec::new());
    picture.write_to(&mut bytes, format)?;
    Ok(bytes.into_inner())
}
