//! Which parts of its variables an expression reads, so that the rest of a payload is never converted.

use std::collections::BTreeMap;

use cel::common::ast::{EntryExpr, Expr, LiteralValue, operators};
use cel::{Env, IdedExpr};

/// Names that CEL itself gives a meaning.
const TYPES: [&str; 10] =
    ["bool", "bytes", "double", "int", "list", "map", "null_type", "string", "type", "uint"];

/// The deepest tree allowed. Evaluation is recursive, so a deeper one could overflow the stack.
const DEPTH: usize = 100;

#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// All of the value is needed.
    pub whole: bool,
    members: BTreeMap<String, Selection>,
}

impl Selection {
    /// Fails on a call to a function that does not exist.
    pub fn of(tree: &IdedExpr, env: &Env) -> Result<Self, String> {
        let mut walk = Walk { reads: Self::default(), bound: Vec::new(), env };
        walk.visit(tree, 0)?;
        Ok(walk.reads)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.members.keys().map(String::as_str)
    }

    pub fn members(&self) -> impl Iterator<Item = (&str, &Self)> {
        self.members.iter().map(|(name, selection)| (name.as_str(), selection))
    }

    pub fn member(&self, name: &str) -> Option<&Self> {
        if self.whole { Some(self) } else { self.members.get(name) }
    }
}

/// The names in `a.b['c']`, if the expression is nothing else.
pub fn path(tree: &IdedExpr) -> Option<Vec<String>> {
    // The tree has the last name at its root, so the names are found in reverse.
    let mut names = Vec::new();
    let mut tree = tree;
    loop {
        let (operand, name) = match &tree.expr {
            Expr::Ident(name) => {
                names.push(name.clone());
                names.reverse();
                return Some(names);
            }
            Expr::Select(select) if !select.test => (&*select.operand, select.field.as_str()),
            Expr::Call(call) if call.func_name == operators::INDEX => match &call.args[..] {
                [operand, IdedExpr { expr: Expr::Literal(LiteralValue::String(name)), .. }] => {
                    (operand, name.inner())
                }
                _ => return None,
            },
            _ => return None,
        };
        names.push(name.to_owned());
        tree = operand;
    }
}

/// A walk over an expression's tree, which collects what it reads.
struct Walk<'a> {
    reads: Selection,
    /// The loop variables in scope.
    bound: Vec<&'a str>,
    env: &'a Env,
}

impl<'a> Walk<'a> {
    /// Adds `path` to what is read, and gives the selection at its end.
    fn note(&mut self, path: Vec<String>) -> &mut Selection {
        path.into_iter().fold(&mut self.reads, |selection, name| selection.members.entry(name).or_default())
    }

    fn is_variable(&self, name: &str) -> bool {
        !self.bound.contains(&name) && !TYPES.contains(&name)
    }

    fn visit(&mut self, tree: &'a IdedExpr, depth: usize) -> Result<(), String> {
        if depth > DEPTH {
            return Err(format!("the CEL expression is nested deeper than the limit of {DEPTH} levels"));
        }
        if let Some(path) = path(tree) {
            if self.is_variable(&path[0]) {
                self.note(path).whole = true;
            }
            return Ok(());
        }
        let outer = self.bound.len();
        let children: Vec<&IdedExpr> = match &tree.expr {
            // `has(a.b)` needs to know whether `b` is there, but none of its content.
            Expr::Select(select) => match path(&select.operand) {
                Some(path) if self.is_variable(&path[0]) => {
                    self.note([path, vec![select.field.clone()]].concat());
                    Vec::new()
                }
                _ => vec![&select.operand],
            },
            Expr::Call(call) => {
                let name = &call.func_name;
                // In `math.greatest(…)`, `math` is part of the function's name and not a variable.
                let qualified =
                    call.target.as_deref().and_then(path).map(|path| format!("{}.{name}", path.join(".")));
                let namespaced = qualified.is_some_and(|name| self.env.function(&name).is_some());
                if !namespaced && name.starts_with(char::is_alphabetic) && self.env.function(name).is_none() {
                    return Err(format!("CEL has no function `{name}`"));
                }
                call.target.as_deref().filter(|_| !namespaced).into_iter().chain(&call.args).collect()
            }
            Expr::Comprehension(each) => {
                self.visit(&each.iter_range, depth + 1)?;
                self.bound.push(&each.iter_var);
                self.bound.push(&each.accu_var);
                if let Some(second) = &each.iter_var2 {
                    self.bound.push(second);
                }
                vec![&each.accu_init, &each.loop_cond, &each.loop_step, &each.result]
            }
            Expr::List(list) => list.elements.iter().collect(),
            Expr::Map(map) => map
                .entries
                .iter()
                .flat_map(|entry| match &entry.expr {
                    EntryExpr::MapEntry(entry) => vec![&entry.key, &entry.value],
                    EntryExpr::StructField(field) => vec![&field.value],
                })
                .collect(),
            Expr::Struct(message) => return Err(format!("CEL has no type `{}` here", message.type_name)),
            Expr::Ident(_) | Expr::Literal(_) | Expr::Unspecified => Vec::new(),
        };
        for child in children {
            self.visit(child, depth + 1)?;
        }
        self.bound.truncate(outer);
        Ok(())
    }
}
