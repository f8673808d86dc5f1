//! dsh's messages as ours. Older logs have a message's fields in the event's own data.

use std::fs;

use dashr_sdk::message::{Block, Image, Message, Role, source};
use dashr_sdk::prelude::*;

/// Copies the pictures that messages name out of dsh's folder.
pub struct Pictures {
    /// The folders that may be dsh's home.
    homes: Vec<Utf8PathBuf>,
    pub missing: usize,
}

/// Reads the messages of one event.
pub struct Reader<'a> {
    pub pictures: &'a mut Pictures,
    /// The new session's folder.
    pub folder: &'a Utf8Path,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Attachment {
    attachment_id: String,
    media_type: String,
    width: u32,
    height: u32,
}

impl Reader<'_> {
    /// What a person, a plugin or another agent told the model.
    pub fn told(&mut self, data: &Value) -> Result<Message> {
        let message = unwrapped(data);
        let source = match message["source"]["kind"].as_str() {
            Some("user") => source::USER.to_owned(),
            kind => format!("dsh:{}", message["source"]["plugin"].as_str().or(kind).unwrap_or("")),
        };
        Ok(Message::new(Role::User, source, self.blocks(message)?))
    }

    pub fn reply(&mut self, data: &Value) -> Result<Message> {
        Ok(Message::assistant(self.blocks(unwrapped(data))?))
    }

    pub fn result(&mut self, data: &Value) -> Result<Message> {
        let (result, id) = match data.get("message") {
            Some(message) => (&message["content"][0], "toolCallId"),
            None => (data, "callId"),
        };
        Ok(Message::new(Role::Tool, source::TOOL, self.blocks(result)?)
            .with_call_id(field::<String>(result, id)?)
            .with_is_error(result["isError"] == true))
    }

    fn blocks(&mut self, message: &Value) -> Result<Vec<Block>> {
        let blocks = message["content"].as_array();
        let blocks = blocks.ok_or_else(|| Code::InvalidArgs.error("its message has no content"))?;
        // The other kinds of block are spelled as ours are, and an unknown one is kept.
        let convert = |block: &Value| match block["type"].as_str() {
            Some("image") => Ok(self.pictures.copy(&block["attachment"], self.folder)),
            _ => Ok(Block::deserialize(block)?),
        };
        blocks.iter().map(convert).collect()
    }
}

impl Pictures {
    /// A log in its place is `HOME/sessions/SLUG/ID/FILE`.
    pub fn beside(log: &Utf8Path) -> Self {
        let log = log.canonicalize_utf8().unwrap_or_default();
        let homes = [
            log.ancestors().nth(4).map(Utf8Path::to_owned),
            std::env::var("DSH_HOME").ok().map(Into::into),
            dirs::home_dir().and_then(|home| home.join(".dsh").try_into().ok()),
        ];
        Self { homes: homes.into_iter().flatten().collect(), missing: 0 }
    }

    fn copy(&mut self, attachment: &Value, folder: &Utf8Path) -> Block {
        let image = Attachment::deserialize(attachment).ok().and_then(|it| self.fetch(it, folder));
        image.map(Block::Image).unwrap_or_else(|| {
            self.missing += 1;
            Block::Text { text: "[A picture was here. It was not imported.]".into() }
        })
    }

    fn fetch(&self, attachment: Attachment, folder: &Utf8Path) -> Option<Image> {
        // Both become parts of a path, so neither may be anything else.
        let is_hash = |hash: &&str| hash.len() == 64 && hex::decode(hash).is_ok();
        let hash = attachment.attachment_id.strip_prefix("sha256:").filter(is_hash)?;
        let is_known = |kind: &&str| ["png", "jpeg", "gif", "webp"].contains(kind);
        let extension = attachment.media_type.strip_prefix("image/").filter(is_known)?;
        let copy = folder.join(format!("images/{hash}.{extension}"));
        if !copy.exists() {
            let object = format!("attachments/v1/objects/{}/{hash}", &hash[..2]);
            let original = self.homes.iter().map(|it| it.join(&object)).find(|it| it.is_file())?;
            fs::create_dir_all(copy.parent()?).and_then(|()| fs::copy(original, &copy)).ok()?;
        }
        Some(Image::new(copy, attachment.media_type, attachment.width, attachment.height))
    }
}

/// A field that an event cannot do without.
pub fn field<'a, T: Deserialize<'a>>(data: &'a Value, key: &str) -> Result<T> {
    T::deserialize(&data[key])
        .map_err(|_| Code::InvalidArgs.error(format!("its `{key}` is missing or of a wrong type")))
}

fn unwrapped(data: &Value) -> &Value {
    data.get("message").unwrap_or(data)
}
