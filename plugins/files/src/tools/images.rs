//! `read_image`.

use std::io::Cursor;

use dashr_sdk::agents::Agent;
use dashr_sdk::fs::Fs;
use dashr_sdk::images::Images;
use dashr_sdk::message::Image;
use dashr_sdk::prelude::*;
use dashr_sdk::tools::{Call, FileOp, Output, Spec, Tool, Tools};
use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader, ImageResult};
use sha2::{Digest, Sha256};

use super::{ORDER, files_of, locate, on_one_file, reading, sight};

const MAX_FILE_BYTES: u64 = 32 << 20;
/// Providers refuse more than these, and a refused picture would stay in every later request.
const MAX_SIDE: u32 = 2_000;
const MAX_SENT_BYTES: usize = 3 << 20;

const READ_IMAGE: &str = "Shows you a picture (PNG, JPEG, GIF or WebP).

It is attached to the result, scaled down if it is over 2,000 pixels a side. The width and height \
are those of the original.";

#[derive(Clone)]
struct Pictures(Handle<dyn Fs>);

/// Offers `read_image` to models that can see, and makes pictures fit to be sent.
#[plugin(name = "images", inject = [Fs, Tools], provide = [Images], smoke = include_str!("../../smoke/images.yml"))]
async fn images(ctx: Context) -> Result<()> {
    let pictures = Pictures(ctx.service().await?);
    let spec = on_one_file(reading(Spec::typed::<Args, Picture>("read_image", READ_IMAGE)));
    let (ctx, tool) =
        (ctx.ordered(ORDER), Tool::new(spec, Callback::with(pictures.clone(), read_image)));
    ctx.service::<dyn Tools>().await?.register(&ctx, tool.clone()).await?;
    sight::unlist_for_the_blind(&ctx, tool).await?;
    ctx.provide::<dyn Images>(Arc::new(pictures)).await.map(drop)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Args {
    file_path: String,
}

#[derive(Serialize, JsonSchema)]
struct Picture {
    path: String,
    width: u32,
    height: u32,
}

/// A picture as it is sent.
struct Prepared {
    bytes: Vec<u8>,
    format: ImageFormat,
    size: (u32, u32),
    original_size: (u32, u32),
}

async fn read_image(pictures: Pictures, call: Call) -> Result<Output> {
    let path = locate(&call, &call.parse::<Args>()?.file_path);
    let (picture, image) = pictures.load(&call.agent, path).await?;
    let Picture { path, width, height } = &picture;
    let output = Output::of(&picture)?.with_text(format!("{path}, {width} by {height} pixels"));
    Ok(output.with_images(vec![image]).with_files(vec![FileOp::new(path)]))
}

impl Pictures {
    /// A file's picture as it is, and as it is sent.
    async fn load(&self, agent: &Agent, path: Utf8PathBuf) -> Result<(Picture, Image)> {
        let fs = files_of(agent, self.0.clone()).await?;
        let file = fs.read_bytes(path.clone(), MAX_FILE_BYTES).await?;
        let folder = agent.folder.join("images");
        let saving = tokio::task::spawn_blocking(move || {
            let prepared = prepare(file.bytes).map_err(|error| match error {
                ImageError::Limits(_) => {
                    Code::TooLarge.error(format!("{path} has too many pixels; scale it down first"))
                }
                _ => Code::InvalidArgs.error(format!(
                    "{path} is no whole PNG, JPEG, GIF or WebP picture ({error}); convert it first"
                )),
            })?;
            let (width, height) = prepared.original_size;
            Ok((Picture { path: file.path.into(), width, height }, save(&prepared, &folder)?))
        });
        saving.await?
    }
}

#[async_trait]
impl Images for Pictures {
    async fn keep(&self, agent: &Agent, file: Utf8PathBuf) -> Result<Image> {
        Ok(self.load(agent, file).await?.1)
    }
}

/// Decodes all of the picture, as a damaged one would make the provider refuse the request.
fn prepare(bytes: Vec<u8>) -> ImageResult<Prepared> {
    let format = image::guess_format(&bytes)?;
    let mut decoder = ImageReader::with_format(Cursor::new(&bytes), format).into_decoder()?;
    image::Limits::default().reserve(decoder.total_bytes())?;
    let orientation = decoder.orientation()?;
    let mut picture = DynamicImage::from_decoder(decoder)?;
    picture.apply_orientation(orientation);
    let original_size = (picture.width(), picture.height());
    let is_oversized = picture.width().max(picture.height()) > MAX_SIDE;
    let is_plain = orientation == Orientation::NoTransforms && format != ImageFormat::Gif;
    if is_plain && !is_oversized && bytes.len() <= MAX_SENT_BYTES {
        return Ok(Prepared { bytes, format, size: original_size, original_size });
    }
    if is_oversized {
        picture = picture.thumbnail(MAX_SIDE, MAX_SIDE);
    }
    let (mut bytes, mut format) = (Vec::new(), ImageFormat::Png);
    picture.write_to(&mut Cursor::new(&mut bytes), format)?;
    if bytes.len() > MAX_SENT_BYTES {
        (bytes, format) = (Vec::new(), ImageFormat::Jpeg);
        picture.to_rgb8().write_to(&mut Cursor::new(&mut bytes), format)?;
    }
    Ok(Prepared { bytes, format, size: (picture.width(), picture.height()), original_size })
}

/// Keeps a copy with the session, since the file may change and past requests must not.
fn save(prepared: &Prepared, folder: &Utf8Path) -> Result<Image> {
    let name = hex::encode(&Sha256::digest(&prepared.bytes)[..12]);
    let extension = prepared.format.extensions_str().first().unwrap_or(&"image");
    let copy = folder.join(name).with_extension(extension);
    if copy.metadata().map_or(true, |it| it.len() != prepared.bytes.len() as u64) {
        std::fs::create_dir_all(folder)?;
        std::fs::write(&copy, &prepared.bytes)?;
    }
    let (width, height) = prepared.size;
    Ok(Image::new(copy, prepared.format.to_mime_type(), width, height))
}
