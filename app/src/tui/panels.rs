//! The status line, and the panels for agents, todos and variables.

use dashr_host::Mode as Freedom;
use dashr_sdk::kernels::Variable;
use dashr_sdk::planning::{GoalStatus, Todo, TodoStatus};
use dashr_sdk::sandbox::Mode;
use dashr_transcript::{counted, rounded};
use ratatui::text::Span;

use super::session::{Child, Session};
use super::text::{self, ACCENT, BAD, BOLD, DIM, GOOD, PLAIN, Row, SPECIAL, span};

/// How many entries a panel shows unless it is expanded.
const BRIEF: usize = 4;
/// How many running programs are shown, and how many lines of each.
const PROGRAMS: usize = 3;
const TAIL_LINES: usize = 6;
/// The kinds of variable that are code, and not data.
const CODE_KINDS: [&str; 3] = ["module", "class", "function"];

/// The model, context, tokens, cache share, cost and sandbox, on as many rows as they need.
pub fn status(session: &Session, width: usize) -> Vec<Row> {
    let state = &session.state;
    let Some(model) = &state.model else { return Vec::new() };
    let mut parts = vec![span(model.id(), DIM)];
    if let Some(used) =
        state.context.or(session.root.context).map(|it| percent(it, model.context_window))
    {
        parts.push(span(format!("context {used}%"), if used >= 80 { BAD } else { DIM }));
    }
    let usage = session.usage();
    if usage.total() > 0 {
        parts.push(span(format!("{} tokens", rounded(usage.total())), DIM));
        parts.push(span(format!("cache {}%", percent(usage.cache_read, usage.prompt())), DIM));
        parts.extend(usage.cost.map(|cost| span(cost.to_string(), DIM)));
    }
    parts.push(match state.policy.as_ref().map(|policy| &policy.mode) {
        Some(Mode::ReadOnly) => span("read-only", DIM),
        Some(Mode::WorkspaceWrite) => span("workspace-write", DIM),
        Some(Mode::DangerFullAccess) => span("danger-full-access", BAD),
        Some(Mode::Other(mode)) => span(mode, DIM),
        _ => span("no sandbox", BAD),
    });
    parts.extend(state.policy.iter().filter(|it| !it.network).map(|_| span("no network", DIM)));
    let mode = Some(Freedom::of(state)).filter(|mode| *mode != Freedom::Work);
    parts.extend(mode.map(|mode| span(format!("{} mode", mode.id()), SPECIAL)));
    let jobs = session.running_jobs();
    parts.extend((jobs > 0).then(|| span(counted(jobs, "job"), SPECIAL)));
    let goal = session.root.goal.iter().filter(|goal| goal.status == GoalStatus::Active);
    parts.extend(goal.map(|it| span(format!("goal {}/{}", it.rounds, it.max_rounds), SPECIAL)));

    let mut rows: Vec<Row> = Vec::new();
    for part in parts {
        match rows.last_mut().filter(|row| row.width() + 3 + part.width() <= width) {
            Some(row) => row.extend([span(" · ", DIM), part]),
            None => rows.push(text::clip(vec!["  ".into(), part], width)),
        }
    }
    rows
}

/// The newest output of the cells and commands that are running, in at most `height` rows.
pub fn output(session: &Session, (width, height): (usize, usize)) -> Vec<Row> {
    let mut programs: Vec<_> = session.programs().filter(|_| session.front().running > 0).collect();
    programs.retain(|(title, tail)| !title.is_empty() || !tail.lines(1).is_empty());
    let more = programs.len().saturating_sub(PROGRAMS);
    programs.truncate(PROGRAMS);
    let lines = (height / programs.len().max(1)).saturating_sub(1).clamp(1, TAIL_LINES);
    let mut rows: Vec<Row> = Vec::new();
    for (title, tail) in programs {
        rows.extend(
            (!title.is_empty()).then(|| vec![span("  ├ ", DIM), span(title, PLAIN)].into()),
        );
        rows.extend(tail.lines(lines).iter().map(|line| span(format!("  ┊ {line}"), DIM).into()));
    }
    rows.extend((more > 0).then(|| span(format!("  ├ … and {more} more"), DIM).into()));
    rows.into_iter().map(|row| text::clip(row, width)).collect()
}

/// What is under way; or, expanded, all that there is, as far as `height` allows.
pub fn panels(session: &Session, is_expanded: bool, (width, height): (usize, usize)) -> Vec<Row> {
    let limit = if is_expanded { (height / 3).saturating_sub(4).max(BRIEF) } else { BRIEF };
    let mut rows = Vec::new();

    let (children, running) =
        (&session.children, session.children.iter().filter(|it| it.is_running()).count());
    if running > 0 || is_expanded && !children.is_empty() {
        let shows_all = children.len() <= limit || running == 0;
        let shown = children.iter().filter(|child| shows_all || child.is_running());
        let count = format!("{running} of {} running · /agents N opens one", children.len());
        panel(&mut rows, "Agents", &count, shown.map(agent).collect(), limit);
    }

    let is_done = |todo: &&Todo| todo.status == TodoStatus::Completed;
    let (todos, done) = (&session.root.todos, session.root.todos.iter().filter(is_done).count());
    if done < todos.len() || is_expanded && !todos.is_empty() {
        let skipped =
            todos.iter().take_while(is_done).count().min(todos.len().saturating_sub(limit));
        let count = format!("{done} of {} done", todos.len());
        panel(&mut rows, "Todos", &count, todos[skipped..].iter().map(todo).collect(), limit);
    }

    let is_shown = |it: &&Variable| match is_expanded {
        true => it.kind != "module",
        false => !CODE_KINDS.contains(&it.kind.as_str()),
    };
    let own = session.state.variables.iter().filter(|_| session.opened.is_none());
    let variables: Vec<_> = own.filter(is_shown).collect();
    if is_expanded {
        let column = variables.iter().map(|it| it.name.len()).max().unwrap_or(0).min(24);
        let entries = variables.iter().map(|it| variable(it, column)).collect();
        panel(&mut rows, "Variables", &variables.len().to_string(), entries, limit);
    } else if !variables.is_empty() {
        let mut row = Row::from(span("  Variables", BOLD));
        for variable in variables.iter().take(width / 4) {
            row.extend([
                span(format!("  {}", variable.name), ACCENT),
                span(format!(" {}", brief(variable)), DIM),
            ]);
        }
        rows.push(row);
    }
    rows.into_iter().map(|row| text::clip(row, width)).collect()
}

fn panel(
    rows: &mut Vec<Row>,
    title: &str,
    count: &str,
    entries: Vec<Vec<Span<'static>>>,
    limit: usize,
) {
    let more = if entries.len() > limit {
        format!(" · {} not shown", entries.len() - limit)
    } else {
        String::new()
    };
    rows.push(vec![span(format!("  {title}"), BOLD), span(format!("  {count}{more}"), DIM)].into());
    rows.extend(entries.into_iter().take(limit).map(Row::from));
}

fn agent(child: &Child) -> Vec<Span<'static>> {
    let usage = child.member.usage;
    let cost = usage.cost.map(|cost| format!(" · {cost}")).unwrap_or_default();
    let (mark, style) = if child.is_running() { ("●", SPECIAL) } else { ("○", DIM) };
    vec![
        span(format!("{}{mark} ", "  ".repeat(child.member.depth as usize + 1)), style),
        span(format!("{} ", child.number()), DIM),
        span(dashr_sdk::text::headline(&child.member.label, 30), PLAIN),
        span(
            format!(
                "  {} tokens{cost} · {}",
                rounded(usage.total()),
                child.conversation.activity()
            ),
            DIM,
        ),
    ]
}

fn todo(todo: &Todo) -> Vec<Span<'static>> {
    let (mark, mark_style, style) = match todo.status {
        TodoStatus::Completed => ("    ✓ ", GOOD, DIM),
        TodoStatus::InProgress => ("    ▸ ", ACCENT, PLAIN),
        _ => ("    · ", DIM, PLAIN),
    };
    vec![span(mark, mark_style), span(&todo.content, style)]
}

fn variable(variable: &Variable, column: usize) -> Vec<Span<'static>> {
    vec![
        span(format!("    {:column$}  ", variable.name), ACCENT),
        span(format!("{:9}", variable.kind), DIM),
        span(format!(" {}", variable.summary), PLAIN),
    ]
}

/// Its kind, with its size or value if that is short.
fn brief(Variable { kind, summary, .. }: &Variable) -> String {
    let is_short = !summary.is_empty() && summary.chars().count() <= 28;
    if is_short { format!("{kind} {summary}") } else { kind.clone() }
}

fn percent(part: u64, whole: u64) -> u64 {
    part.saturating_mul(100) / whole.max(1)
}
