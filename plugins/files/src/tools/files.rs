//! `read`, `write` and `edit`.

use dashr_sdk::fs::{Edit, Fs, Lines, Text};
use dashr_sdk::output::MAX_LINES;
use dashr_sdk::prelude::*;
use dashr_sdk::tools::{Call, FileOp, Output, SideEffect, Spec, Tools};

use super::seen::Seen;
use super::{files_of, fit, locate, on_one_file, reading, register};

/// The most of a diff that a front end is given.
const MAX_DIFF_BYTES: usize = 8 << 10;
/// The most of one line that a direct call shows.
const MAX_LINE_BYTES: usize = 10_000;

const READ: &str = "Reads a text file.

A program gets the whole file unless it asks for a range, which a file over 16 MiB needs. A direct \
call shows up to 2,000 lines, each after its number and a tab, which are not part of the file.";

const WRITE: &str = "Creates or replaces a file.

It makes missing folders, and keeps an existing file's encoding, line ends and mode. It is refused \
if the file has changed since you read it. To change a part of a file, use edit.";

const EDIT: &str = "Replaces the one exact occurrence of old_string, or makes several such edits.

Include enough nearby text to make it unique, or set replace_all. The items of edits have those \
same three keys; they are made in order, and all or none. A newline stands for the file's own line \
end, and every other byte stays as it was.";

#[derive(Clone)]
struct Files {
    fs: Handle<dyn Fs>,
    seen: Arc<Seen>,
}

/// Offers `read`, `write` and `edit`.
#[plugin(name = "files", inject = [Fs, Tools], smoke = include_str!("../../smoke/files.yml"))]
async fn files(ctx: Context) -> Result<()> {
    let files = Files { fs: ctx.service().await?, seen: Arc::default() };
    let writing = |spec: Spec| on_one_file(spec).doing(&[SideEffect::Write]).with_sandboxed(true);
    let spec = on_one_file(reading(Spec::typed::<ReadArgs, ReadValue>("read", READ)));
    register(&ctx, spec, &files, read).await?;
    let spec = writing(Spec::typed::<WriteArgs, WriteValue>("write", WRITE));
    register(&ctx, spec, &files, write).await?;
    register(&ctx, writing(Spec::typed::<EditArgs, EditValue>("edit", EDIT)), &files, edit).await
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

async fn read(Files { fs, seen }: Files, call: Call) -> Result<Output> {
    let fs = files_of(&call.agent, fs).await?;
    let args: ReadArgs = call.parse()?;
    let offset = args.offset.unwrap_or(1).max(1);
    let most = call.is_direct.then_some(MAX_LINES as u64);
    let range =
        Lines::new().with_offset(offset).with_limit(args.limit.into_iter().chain(most).min());
    let read = fs.read(locate(&call, &args.file_path), range, call.cancel.clone()).await?;
    let shown = call.is_direct.then(|| numbered(&read, offset));
    let Text { path, text, total_lines, version, .. } = read;
    seen.note(&call.agent, &path, version);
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

async fn write(Files { fs, seen }: Files, call: Call) -> Result<Output> {
    let fs = files_of(&call.agent, fs).await?;
    let WriteArgs { file_path, content } = call.parse()?;
    let path = locate(&call, &file_path);
    let known = fs.real_path(path.clone()).await.ok().and_then(|it| seen.version(&call.agent, &it));
    let written = match known {
        Some(version) => fs.update(path, content, version).await?,
        None => fs.write(path, content).await?,
    };
    seen.note(&call.agent, &written.path, written.version);
    let (operation, verb) = match written.created {
        true => (Operation::Create, "Created"),
        false => (Operation::Update, "Updated"),
    };
    let output = Output::of(&WriteValue { path: written.path.to_string(), operation })?;
    let output = output.with_text(format!("{verb} {}", written.path));
    Ok(output.with_files(vec![change(written.path, written.created, written.diff.as_deref())]))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct EditArgs {
    file_path: String,
    old_string: Option<String>,
    new_string: Option<String>,
    #[serde(default)]
    replace_all: bool,
    edits: Option<Vec<Replacement>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Replacement {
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

async fn edit(Files { fs, seen }: Files, call: Call) -> Result<Output> {
    let fs = files_of(&call.agent, fs).await?;
    let args: EditArgs = call.parse()?;
    let (path, mut edits) = (locate(&call, &args.file_path), edits_of(args)?);
    let edited = match edits.len() {
        1 => fs.edit(path, edits.remove(0)).await?,
        _ => fs.edit_many(path, edits).await?,
    };
    let (path, replacements, diff) = (edited.path, edited.replacements, edited.diff);
    // An edit shows the agent none of what others have changed.
    if seen.version(&call.agent, &path) == edited.old_version {
        seen.note(&call.agent, &path, edited.version);
    }
    let places =
        if replacements == 1 { String::new() } else { format!(" in {replacements} places") };
    let text = format!("Edited {path}{places}{}", near(&diff));
    let files = vec![change(path.clone(), false, Some(&diff))];
    let value = EditValue { path: path.into(), replacements, diff };
    Ok(Output::of(&value)?.with_text(text).with_files(files))
}

fn edits_of(args: EditArgs) -> Result<Vec<Edit>> {
    let listed = args.edits.unwrap_or_default().into_iter();
    let listed = listed.map(|it| Edit::new(it.old_string, it.new_string).with_all(it.replace_all));
    let mut edits: Vec<_> = listed.collect();
    // Some models fill every argument, and leave those that they do not mean empty.
    match (args.old_string.filter(|old| edits.is_empty() || !old.is_empty()), args.new_string) {
        (Some(old), Some(new)) => edits.insert(0, Edit::new(old, new).with_all(args.replace_all)),
        (None, new) if !edits.is_empty() && new.as_deref().is_none_or(str::is_empty) => {}
        _ => return Err(Code::InvalidArgs.error("give both old_string and new_string, or edits")),
    }
    Ok(edits)
}

/// Where the changes of a diff are in the new file, as the end of a sentence.
fn near(diff: &str) -> String {
    let (mut lines, mut line, mut is_noted) = (Vec::new(), 0, true);
    for text in diff.lines() {
        if let Some(ranges) = text.strip_prefix("@@ -") {
            let start = ranges.split('+').nth(1).and_then(|it| it.split([',', ' ']).next());
            (line, is_noted) = (start.and_then(|it| it.parse().ok()).unwrap_or(1_u64), false);
        } else if text.starts_with(' ') {
            line += 1;
        } else if !std::mem::replace(&mut is_noted, true) {
            lines.push(line.to_string());
        }
    }
    match lines.len() {
        0 | 11.. => String::new(),
        1 => format!(", at line {}", lines[0]),
        _ => format!(", from lines {}", lines.join(", ")),
    }
}

fn change(path: Utf8PathBuf, is_new: bool, diff: Option<&str>) -> FileOp {
    let diff = diff.map(|diff| {
        let old = if is_new { "/dev/null" } else { path.as_str() };
        let mut whole = format!("--- {old}\n+++ {path}\n{diff}");
        whole.truncate(whole.floor_char_boundary(MAX_DIFF_BYTES));
        whole
    });
    FileOp::new(path).with_changed(true).with_diff(diff)
}
