//! `oncue.csv`.

use std::collections::HashSet;

use oncue_model::Json;
use serde::Deserialize;
use serde_json::Value;

use super::library::argument;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Options {
    delimiter: Option<char>,
    header: Option<bool>,
    columns: Option<Vec<String>>,
    escape_formulas: Option<bool>,
}

impl Options {
    fn of(arguments: &Json) -> Result<Self, String> {
        Ok(argument::<Option<Self>>(arguments, 1, "options")?.unwrap_or_default())
    }

    fn delimiter_byte(&self) -> Result<u8, String> {
        let delimiter = u8::try_from(self.delimiter.unwrap_or(',')).ok().filter(u8::is_ascii);
        delimiter.ok_or_else(|| "the delimiter must be an ASCII character".into())
    }
}

/// Objects keyed by the first row, or with `header: false` arrays. Every value is text; blank rows are
/// dropped.
pub fn parse(arguments: &Json) -> Result<Json, String> {
    let text: String = argument(arguments, 0, "text")?;
    let options = Options::of(arguments)?;
    let delimiter = options.delimiter_byte()?;
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes());
    let mut rows = reader.records().collect::<Result<Vec<_>, _>>().map_err(|error| error.to_string())?;
    rows.retain(|row| row.iter().any(|cell| !cell.trim().is_empty()));
    let Some(first) = rows.first() else { return Ok(Json::of(&[(); 0])) };
    if first.len() == 1
        && options.delimiter.is_none()
        && let Some(other) = first[0].chars().find(|c| ";\t|".contains(*c))
    {
        return Err(format!(
            "the first row has no comma but has {other:?}; pass the option {{delimiter: {other:?}}}"
        ));
    }
    if options.header == Some(false) {
        return Ok(Json::of(&rows.iter().map(|row| row.iter().collect::<Vec<_>>()).collect::<Vec<_>>()));
    }
    let mut names: Vec<_> = first.iter().map(str::trim).collect();
    while names.last() == Some(&"") {
        names.pop();
    }
    let mut seen = HashSet::new();
    if let Some(name) = names.iter().find(|name| !seen.insert(**name)) {
        return Err(format!(
            "the header has the column `{name}` twice; pass the option {{header: false}} to get arrays"
        ));
    }
    let objects = rows[1..].iter().map(|row| {
        if row.len() < names.len() || row.iter().skip(names.len()).any(|cell| !cell.trim().is_empty()) {
            let line = row.position().map_or(0, csv::Position::line);
            return Err(format!("line {line} has {} fields, and the header {}", row.len(), names.len()));
        }
        Ok(Json::object(names.iter().zip(row)))
    });
    Ok(Json::of(&objects.collect::<Result<Vec<_>, _>>()?))
}

/// Takes objects or arrays. Text that a spreadsheet would run as a formula gets a `'` in front.
pub fn stringify(arguments: &Json) -> Result<Json, String> {
    let rows: Vec<Value> = argument(arguments, 0, "rows")?;
    let options = Options::of(arguments)?;
    let delimiter = options.delimiter_byte()?;
    let columns = options.columns.unwrap_or_else(|| {
        let mut seen = HashSet::new();
        rows.iter()
            .filter_map(Value::as_object)
            .flat_map(|row| row.keys())
            .filter(|name| seen.insert(*name))
            .cloned()
            .collect()
    });
    let cell = |value: &Value| match value {
        Value::Null => String::new(),
        Value::String(text) if options.escape_formulas != Some(false) && is_formula(text) => {
            format!("'{text}")
        }
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    let header = (options.header != Some(false) && !columns.is_empty()).then(|| Value::from(columns.clone()));
    let mut writer = csv::WriterBuilder::new().delimiter(delimiter).flexible(true).from_writer(Vec::new());
    for row in header.iter().chain(&rows) {
        let cells: Vec<_> = match row {
            Value::Array(cells) => cells.iter().map(cell).collect(),
            Value::Object(_) => columns.iter().map(|name| cell(&row[name])).collect(),
            _ => return Err("each row must be an object or an array".into()),
        };
        writer.write_record(cells).map_err(|error| error.to_string())?;
    }
    let bytes = writer.into_inner().map_err(|error| error.to_string())?;
    Ok(Json::of(&String::from_utf8_lossy(&bytes)))
}

fn is_formula(text: &str) -> bool {
    text.trim_start_matches(' ').starts_with(['=', '+', '-', '@', '\t', '\r'])
        && !text.parse().is_ok_and(f64::is_finite)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parsed(text: &str) -> Result<String, String> {
        parse(&Json::of(&[text])).map(|rows| rows.to_string())
    }

    #[test]
    fn a_file_as_a_spreadsheet_saves_it_gives_the_same_rows() {
        let rows = Ok(r#"[{"id":"007","name":"Zoë, B"}]"#.to_owned());
        assert_eq!(parsed("id,name\n007,\"Zoë, B\""), rows);
        assert_eq!(parsed("\u{feff}id, name ,\r\n\r\n007,\"Zoë, B\",\r\n,,\r\n"), rows);
    }

    #[test]
    fn an_ambiguous_file_is_refused_with_its_cause() {
        assert!(parsed("id;name\n1;a").unwrap_err().contains("delimiter: ';'"));
        assert!(parsed("Orders\nid,name\n1,a").unwrap_err().contains("line 2 has 2 fields"));
        assert!(parsed("a,a\n1,2").unwrap_err().contains("twice"));
    }

    #[test]
    fn text_stays_text_in_a_spreadsheet() {
        let text =
            stringify(&Json::of(&json!([[{"a": "=1+1", "b": "-5"}, {"b": -1, "c": "x\"y"}]]))).unwrap();
        assert_eq!(text.read::<String>().unwrap(), "a,b,c\n'=1+1,-5,\n,-1,\"x\"\"y\"\n");
    }
}
