//! What lies beyond the text of a terminal: the clipboard, notifications and pictures.

use std::io::{self, Write};
use std::process::{Command, Stdio};

use base64::Engine;
use dashr_sdk::message::Image;
use dashr_sdk::text::headline;
use tempfile::NamedTempFile;

/// Each desktop's variable, and its commands that copy a text and paste a picture.
const CLIPBOARDS: [(&str, &[&str], &[&str]); 2] = [
    ("WAYLAND_DISPLAY", &["wl-copy"], &["wl-paste", "--type", "image/png"]),
    (
        "DISPLAY",
        &["xclip", "-selection", "clipboard"],
        &["xclip", "-selection", "clipboard", "-t", "image/png", "-o"],
    ),
];
/// The terminals that show OSC 9 as a notification.
const NOTIFYING: [&str; 3] = ["iTerm.app", "WezTerm", "ghostty"];
/// About how many pixels of a picture go to one cell, and the most rows that it may take.
const CELL_PIXELS: (u32, u32) = (8, 16);
const PICTURE_ROWS: u32 = 20;

/// Puts a text on the desktop's clipboard, and gives the sequence that has the terminal do so too.
pub fn copy(text: &str) -> String {
    let copied = text.to_owned();
    std::thread::spawn(move || {
        let (_, copy, _) = CLIPBOARDS.iter().find(|(variable, ..)| is_set(variable))?;
        let mut child = quiet(copy).stdin(Stdio::piped()).spawn().ok()?;
        drop(child.stdin.take()?.write_all(copied.as_bytes()));
        child.wait().ok()
    });
    format!("\x1b]52;c;{}\x07", base64::engine::general_purpose::STANDARD.encode(text))
}

/// The clipboard's picture in a file. This blocks.
pub fn pasted_picture() -> Option<NamedTempFile> {
    let (.., paste) = CLIPBOARDS.iter().find(|(variable, ..)| is_set(variable))?;
    let file = tempfile::Builder::new().prefix("pasted-").suffix(".png").tempfile().ok()?;
    let status = quiet(paste).stdout(file.reopen().ok()?).status().ok()?;
    (status.success() && file.as_file().metadata().ok()?.len() > 0).then_some(file)
}

/// The sequence that calls the person back: a notification, or else the bell.
pub fn alert(text: &str) -> String {
    match std::env::var("TERM_PROGRAM").is_ok_and(|it| NOTIFYING.contains(&it.as_str())) {
        true => format!("\x1b]9;DASHR: {}\x07", headline(text, 100).replace(char::is_control, " ")),
        false => "\x07".into(),
    }
}

/// Whether the terminal draws pictures. One that may speak kitty's protocol is asked, so this must
/// come before anything else reads the keys.
pub fn draws_pictures() -> bool {
    let term = std::env::var("TERM").unwrap_or_default();
    let may_be_kitty = term.contains("kitty") || term.contains("ghostty");
    !is_set("TMUX")
        && (viuer::is_iterm_supported()
            || may_be_kitty && viuer::get_kitty_support() != viuer::KittySupport::None)
}

/// Draws a picture from the cursor's row down, and leaves the cursor below it.
pub fn draw(picture: &Image, columns: usize) -> io::Result<()> {
    let reader = image::ImageReader::open(&picture.path)?.with_guessed_format()?;
    let decoded = reader.decode().map_err(io::Error::other)?;
    let room = u32::try_from(columns.saturating_sub(6)).unwrap_or(u32::MAX);
    let config = viuer::Config { x: 4, absolute_offset: false, ..viuer::Config::default() };
    let (width, height) = (decoded.width() / CELL_PIXELS.0, decoded.height() / CELL_PIXELS.1);
    // Given one side, it keeps the picture's proportions.
    let config = match width * PICTURE_ROWS > height * room {
        true => viuer::Config { width: Some(width.min(room).max(1)), ..config },
        false => viuer::Config { height: Some(height.clamp(1, PICTURE_ROWS)), ..config },
    };
    viuer::print(&decoded, &config).map(drop).map_err(io::Error::other)
}

fn is_set(variable: &str) -> bool {
    std::env::var_os(variable).is_some_and(|it| !it.is_empty())
}

fn quiet(words: &[&str]) -> Command {
    let mut command = Command::new(words[0]);
    command.args(&words[1..]).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    command
}
