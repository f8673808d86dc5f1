//! An editor's prompt as a message: the person's words, and then what they attached.

use std::io::Write;

use agent_client_protocol::v1::schema::{ContentBlock, EmbeddedResourceResource as Resource};
use base64::Engine;
use dashr_host::protocol::Input;
use dashr_sdk::prelude::*;
use dashr_transcript::export::fence;
use tempfile::NamedTempFile;

pub struct Prompt {
    pub input: Input,
    /// The files of its pictures, which go when it does.
    _pictures: Vec<NamedTempFile>,
}

impl Prompt {
    pub fn of(blocks: Vec<ContentBlock>) -> Result<Self> {
        let (mut words, mut attached, mut pictures) = (String::new(), String::new(), Vec::new());
        let unsupported = || {
            Code::InvalidArgs.error("only text and pictures can be attached; name the file instead")
        };
        for block in blocks {
            match block {
                ContentBlock::Text(it) => words.push_str(&it.text),
                ContentBlock::Image(it) => pictures.push(save(&it.data)?),
                ContentBlock::ResourceLink(link) => mention(&mut words, &link.uri),
                ContentBlock::Resource(it) => match it.resource {
                    Resource::TextResourceContents(it) => {
                        attached += &format!("\n\n{}:\n{}", it.uri, fence("", &it.text));
                        mention(&mut words, &it.uri);
                    }
                    Resource::BlobResourceContents(it)
                        if it.mime_type.as_ref().is_some_and(|kind| kind.starts_with("image/")) =>
                    {
                        pictures.push(save(&it.blob)?);
                        mention(&mut words, &it.uri);
                    }
                    _ => return Err(unsupported()),
                },
                _ => return Err(unsupported()),
            }
        }
        if words.trim().is_empty() && pictures.is_empty() {
            return Err(Code::InvalidArgs.error("the prompt is empty"));
        }
        let images = pictures.iter().flat_map(|it| Utf8PathBuf::try_from(it.path().to_owned()));
        let input = Input { images: images.collect(), ..Input::new(words + &attached) };
        Ok(Self { input, _pictures: pictures })
    }
}

fn mention(words: &mut String, uri: &str) {
    if !words.is_empty() && !words.ends_with(char::is_whitespace) {
        words.push(' ');
    }
    words.push_str(uri);
}

fn save(encoded: &str) -> Result<NamedTempFile> {
    let bytes = base64::engine::general_purpose::STANDARD.decode(encoded.trim());
    let bytes =
        bytes.map_err(|it| Code::InvalidArgs.error(format!("a picture is not Base64: {it}")))?;
    let mut file = NamedTempFile::with_prefix("dashr-picture-")?;
    file.write_all(&bytes)?;
    Ok(file)
}
