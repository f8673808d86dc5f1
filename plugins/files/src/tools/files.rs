//! `read`, `write` and `edit`.

use dashr_sdk::fs::{Edit, Fs, Lines, Text};
use dashr_sdk::output::MAX_LINES;
use dashr_sdk::prelude::*;
use dashr_sdk::tools::{Call, FileOp, Output, Spec, Tools};

use super::{fit, locate, on_one_file, register};

/// The most of one line that a direct call shows.
const MAX_LINE_BYTES: usize = 10_000;

const READ: &str = "Reads a text file.

A program gets the whole file unless it asks for a range, which a file over 16 MiB needs. A direct \
call shows up to 2,000 lines, each after its number and a tab, which are not part of the file.";

const WRITE: &str = "Creates or replaces a file.

It makes missing folders, and keeps an existing file's mode. To change a part of a file, use edit.";

const EDIT: &str = "Replaces the one exact occurrence of old_string in a file.

Include enough nearby text to make it unique, or set replace_all. A newline in either string \
stands for the file's own line end, and every other byte stays as it was.";

/// Offers `read`, `write` and `edit`.
#[plugin(name = "files", inject = [Fs, Tools], smoke = include_str!("../../smoke/files.yml"))]
async fn files(ctx: Context) -> Result<()> {
    let reading = Spec::typed::<ReadArgs, ReadValue>("read", READ).with_concurrent(true);
    register(&ctx, on_one_file(reading), read).await?;
    register(&ctx, on_one_file(Spec::typed::<WriteArgs, WriteValue>("write", WRITE)), write)
        .await?;
    register(&ctx, on_one_file(Spec::typed::<EditArgs, EditValue>("edit", EDIT)), edit).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ReadArgs {
    file_path: String,
    /// First line, from 1.
    offset: Option<u64>,
    /// Number of lines.
    limit: Option<u64>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct ReadValue {
    path: String,
    text: String,
    offset: u64,
    total_lines: u64,
}

async fn read(fs: Handle<dyn Fs>, call: Call) -> Result<Output> {
    let args: ReadArgs = call.parse()?;
    let offset = args.offset.unwrap_or(1).max(1);
    let most = call.is_direct.then_some(MAX_LINES as u64);
    let range =
        Lines::new().with_offset(offset).with_limit(args.limit.into_iter().chain(most).min());
    let read = fs.read(locate(&call, &args.file_path), range, call.cancel.clone()).await?;
    let shown = call.is_direct.then(|| numbered(&read, offset));
    let Text { path, text, total_lines, .. } = read;
    let value = ReadValue { path: path.to_string(), text, offset, total_lines };
    Ok(Output::of(&value)?.with_text(shown).with_files(vec![FileOp::new(path)]))
}

fn numbered(read: &Text, first: u64) -> String {
    let lines = (first..).zip(read.text.lines()).map(|(number, line)| {
        let (shown, rest) = line.split_at(line.floor_char_boundary(MAX_LINE_BYTES));
        match rest.len() {
            0 => format!("{number}\t{shown}"),
            cut => format!("{number}\t{shown}[... {cut} more bytes on this line]"),
        }
    });
    let (text, count) = fit(lines);
    match (first + count as u64, read.total_lines) {
        (_, 0) => format!("{} is empty.", read.path),
        (next, total) if next <= total => {
            format!("{text}[The file has {total} lines. Pass offset={next} to read on.]")
        }
        _ => text,
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct WriteArgs {
    file_path: String,
    content: String,
}

#[derive(Serialize, JsonSchema)]
struct WriteValue {
    path: String,
    operation: Operation,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Operation {
    Create,
    Update,
}

async fn write(fs: Handle<dyn Fs>, call: Call) -> Result<Output> {
    let args: WriteArgs = call.parse()?;
    let written = fs.write(locate(&call, &args.file_path), args.content).await?;
    let (operation, verb) = match written.created {
        true => (Operation::Create, "Created"),
        false => (Operation::Update, "Updated"),
    };
    let output = Output::of(&WriteValue { path: written.path.to_string(), operation })?;
    let output = output.with_text(format!("{verb} {}", written.path));
    Ok(output.with_files(vec![FileOp::new(written.path).with_changed(true)]))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct EditArgs {
    file_path: String,
    old_string: String,
    new_string: String,
    #[serde(default)]
    replace_all: bool,
}

#[derive(Serialize, JsonSchema)]
struct EditValue {
    path: String,
    replacements: usize,
    diff: String,
}

async fn edit(fs: Handle<dyn Fs>, call: Call) -> Result<Output> {
    let args: EditArgs = call.parse()?;
    let edit = Edit::new(args.old_string, args.new_string).with_all(args.replace_all);
    let edited = fs.edit(locate(&call, &args.file_path), edit).await?;
    let (path, replacements) = (edited.path, edited.replacements);
    let places =
        if replacements == 1 { String::new() } else { format!(" in {replacements} places") };
    let text = format!("Edited {path}{places}\n{}", edited.diff);
    let value = EditValue { path: path.to_string(), replacements, diff: edited.diff };
    Ok(Output::of(&value)?.with_text(text).with_files(vec![FileOp::new(path).with_changed(true)]))
}
