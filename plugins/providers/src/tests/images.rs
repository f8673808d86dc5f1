use dashr_sdk::message::{Block, Image, Message};
use dashr_sdk::prelude::*;

use super::model;
use super::replies::{anthropic_events, events, read};
use super::requests::write_with;
use crate::images::{Gallery, Pictures, Piece};

fn showing(paths: &[Utf8PathBuf]) -> [Arc<Message>; 1] {
    let mut message = Message::user("user", "");
    message.content.extend(paths.iter().map(|it| Block::Image(Image::new(it, "image/png", 1, 1))));
    [message.into()]
}

#[tokio::test]
async fn images_are_scaled_converted_or_named() {
    use base64::Engine;
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| Utf8PathBuf::try_from(folder.path().join(name)).unwrap();
    image::RgbImage::new(400, 100).save(path("wide.png")).unwrap();
    image::RgbImage::new(300, 600).save(path("tall.jpg")).unwrap();
    image::RgbImage::new(8, 8).save(path("small.gif")).unwrap();
    let whole = std::fs::read(path("wide.png")).unwrap();
    std::fs::write(path("torn.png"), &whole[..whole.len() / 2]).unwrap();
    let messages =
        showing(&["wide.png", "tall.jpg", "small.gif", "torn.png", "gone.png"].map(path));
    let describe = |piece| match piece {
        Piece::Text(text) => text.split(": ").nth(1).unwrap()[..17].to_owned(),
        Piece::Picture(encoded) => {
            let bytes = base64::engine::general_purpose::STANDARD.decode(encoded.base64()).unwrap();
            let picture = image::load_from_memory(&bytes).unwrap();
            format!("{} {}x{}", encoded.media_type, picture.width(), picture.height())
        }
    };
    let pictures = Gallery::default().prepare(&messages, 200).await.unwrap();
    let unread = "it cannot be read";
    assert_eq!(
        pictures.pieces(&messages[0]).map(describe).collect::<Vec<_>>(),
        ["image/png 200x50", "image/jpeg 100x200", "image/png 8x8", unread, unread]
    );
    let blind = Pictures::default();
    assert_eq!(blind.pieces(&messages[0]).map(describe).next().unwrap(), "this model cannot");
}

#[tokio::test]
async fn the_oldest_of_too_many_images_go_several_at_a_time() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| Utf8PathBuf::try_from(folder.path().join(format!("{name}.png"))).unwrap();
    let paths: Vec<_> = (0..105).map(path).collect();
    paths.iter().for_each(|path| image::RgbImage::new(1, 1).save(path).unwrap());
    let gallery = Gallery::default();
    for (count, left_out) in [(96, 0), (97, 8), (104, 8), (105, 16)] {
        let messages = showing(&paths[..count]);
        let pictures = gallery.prepare(&messages, 200).await.unwrap();
        let first = pictures.pieces(&messages[0]).position(|it| matches!(it, Piece::Picture(_)));
        assert_eq!(first, Some(left_out), "of {count}");
    }
}

#[tokio::test]
async fn a_result_that_anthropic_takes_for_an_error_holds_no_picture() {
    let folder = tempfile::tempdir().unwrap();
    let path = Utf8PathBuf::try_from(folder.path().join("plot.png")).unwrap();
    image::RgbImage::new(8, 8).save(&path).unwrap();
    let reply = read("anthropic", &events(&anthropic_events("tool_use"))).unwrap().message;
    let mut result = Message::result("a", "ZeroDivisionError").with_is_error(true);
    result.content.push(Block::Image(Image::new(path, "image/png", 8, 8)));
    let messages = [reply, result.into()];
    let seen = Gallery::default().prepare(&messages, 200).await.unwrap();
    for (pictures, expected) in
        [(seen, json!([false, "image"])), (Pictures::default(), json!([true, "text"]))]
    {
        let result =
            &write_with(&model("anthropic"), &messages, &pictures)["messages"][1]["content"][0];
        assert_eq!(json!([result["is_error"], result["content"][1]["type"]]), expected);
    }
}
