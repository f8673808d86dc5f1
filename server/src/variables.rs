//! The root agent's variables. The kernel makes each page, so no value is ever sent whole unasked.

use dashr_host::protocol::{Request, State};
use dashr_sdk::kernels;
use dashr_sdk::prelude::*;

use crate::api::Json;
use crate::app::{App, Id};

const MAX_ROWS: u16 = 500;

#[derive(Serialize, JsonSchema)]
pub struct Variable {
    name: String,
    /// Its type, such as `DataFrame`.
    kind: String,
    /// Its size, or a short preview.
    summary: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct Named {
    id: String,
    name: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct Look {
    id: String,
    name: String,
    /// The `position` of a member, of one of its members and so on, joined by dots.
    #[serde(default)]
    #[schemars(regex(pattern = r"^([0-9]{1,9}(\.[0-9]{1,9})*)?$"))]
    path: String,
    /// The first row.
    #[serde(default)]
    offset: u64,
    /// How many rows, by default 50.
    #[schemars(range(max = MAX_ROWS))]
    limit: Option<u16>,
    /// The first column. A page has 60 at most.
    #[serde(default)]
    column: u32,
    /// The number of the column to sort by, from 0. Missing values come last.
    sort: Option<u32>,
    #[serde(default)]
    descending: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Page {
    kind: String,
    /// A string, or the `repr` of what is no collection.
    text: Option<String>,
    /// Its rows, members or attributes.
    table: Option<Table>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Table {
    /// How many rows it has in all, and how many columns.
    length: u64,
    width: u64,
    is_sortable: bool,
    /// Whether `path` can lead into its rows.
    has_members: bool,
    columns: Vec<Column>,
    rows: Vec<Row>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Column {
    name: String,
    #[serde(rename = "type")]
    kind: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Row {
    /// Its place before any sorting.
    position: u64,
    /// Its index or key.
    label: String,
    cells: Vec<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Whole {
    /// JSON, in which each object is `{type, value}`. As a text, it keeps integers of any size.
    json: String,
}

/// What the kernel answers.
#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Found {
    Page(Page),
    Json(String),
    Missing(String),
}

impl From<kernels::Variable> for Variable {
    fn from(kernels::Variable { name, kind, summary, .. }: kernels::Variable) -> Self {
        Self { name, kind, summary }
    }
}

pub async fn list(app: Arc<App>, Id { id }: Id, (): ()) -> Result<Json<Vec<Variable>>> {
    let state: State = app.ask(&id, Request::State).await?;
    Ok(Json(state.variables.into_iter().map(Variable::from).collect()))
}

pub async fn page(app: Arc<App>, look: Look, (): ()) -> Result<Json<Page>> {
    let Look { id, name, path, offset, limit, column, sort, descending } = look;
    let steps = path.split('.').filter(|_| !path.is_empty()).map(str::parse);
    let path: Vec<u64> = steps
        .collect::<Result<_, _>>()
        .map_err(|_| Code::InvalidArgs.error("write `path` as numbers, such as 3.0"))?;
    let limit = Some(limit.unwrap_or(50)).filter(|it| *it <= MAX_ROWS);
    let limit =
        limit.ok_or_else(|| Code::InvalidArgs.error(format!("ask for {MAX_ROWS} rows at most")))?;
    let look = json!({
        "name": name, "path": path, "offset": offset, "limit": limit, "column": column,
        "sort": sort, "descending": descending,
    });
    match app.ask(&id, Request::Inspect(look)).await? {
        Found::Page(page) => Ok(Json(page)),
        other => Err(other.into()),
    }
}

pub async fn value(app: Arc<App>, Named { id, name }: Named, (): ()) -> Result<Json<Whole>> {
    match app.ask(&id, Request::Inspect(json!({ "name": name, "isWhole": true }))).await? {
        Found::Json(json) => Ok(Json(Whole { json })),
        other => Err(other.into()),
    }
}

impl From<Found> for Error {
    fn from(found: Found) -> Self {
        match found {
            Found::Missing(cause) => Code::NotFound.error(cause),
            _ => Code::Failed.error("the kernel's answer is of the wrong kind"),
        }
    }
}
