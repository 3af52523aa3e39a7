//! Opens the files that a DAG names, each once, and bounds the work that they can cause.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::description::Description;
use super::graph::{Body, Graph};
use super::text::{self, At, join};
use super::{foreign, is_script};
use crate::{MAX_FILE_BYTES, Note, Open, Refusal};

const DEPTH: usize = 100;
/// Roughly in bytes made or read. Small files that name each other twice could otherwise take for ever.
const WORK: usize = 1 << 30;
const WARNINGS: usize = 200;

pub(super) struct Reader<'a> {
    open: Open<'a>,
    /// The DAG files being read, outermost first.
    within: Vec<String>,
    /// By folder and path.
    bodies: HashMap<(Rc<str>, String), Body>,
    graphs: HashMap<(String, String), Rc<Graph>>,
    work_left: Cell<usize>,
    /// Each message once, however many nodes cause it.
    warnings: RefCell<BTreeMap<(Option<PathBuf>, String), u32>>,
}

impl<'a> Reader<'a> {
    pub(super) fn new(name: &str, open: Open<'a>) -> Self {
        let (bodies, graphs, warnings) = Default::default();
        Self { open, within: vec![name.into()], bodies, graphs, work_left: WORK.into(), warnings }
    }

    pub(super) fn spend(&self, work: usize, at: &At) -> Result<(), Refusal> {
        let left = self.work_left.get().checked_sub(work);
        self.work_left.set(left.ok_or_else(|| at.refuse("the workflow grows too large here; split it into several"))?);
        Ok(())
    }

    pub(super) fn warn(&self, note: Note) {
        let mut warnings = self.warnings.borrow_mut();
        if warnings.len() < WARNINGS {
            warnings.entry((note.file, note.message)).or_insert(note.line);
        }
    }

    pub(super) fn into_warnings(self) -> Vec<Note> {
        let notes = self.warnings.into_inner().into_iter().map(|((file, message), line)| Note { file, line, message });
        let mut notes: Vec<_> = notes.collect();
        notes.sort_by_key(|note| (note.file.clone(), note.line));
        notes
    }

    pub(super) fn bytes(&self, path: &str, at: &At) -> Result<Vec<u8>, Refusal> {
        let bytes = (self.open)(Path::new(path)).map_err(|cause| {
            at.refuse(format!("{path} cannot be read: {cause}; it must exist when the workflow is submitted"))
        })?;
        if bytes.len() > MAX_FILE_BYTES {
            return Err(at.refuse(format!("{path} has more than {} MiB; split it", MAX_FILE_BYTES >> 20)));
        }
        self.spend(bytes.len(), at).map(|()| bytes)
    }

    /// Hands `read` the text of a DAG file that the current one names.
    pub(super) fn enter<T>(
        &mut self,
        path: &str,
        at: &At,
        read: impl FnOnce(&mut Self, &str) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        if let Some(start) = self.within.iter().position(|outer| outer == path) {
            let chain = self.within[start..].join(" -> ");
            return Err(at.refuse(format!("these files contain each other in a loop: {chain} -> {path}")));
        }
        self.check_depth(1, at)?;
        let text = text::decode(&self.bytes(path, at)?);
        self.spend(4 * text.len() + 10_000, at)?;
        self.within.push(path.into());
        let result = read(self, &text);
        self.within.pop();
        result
    }

    fn check_depth(&self, more: usize, at: &At) -> Result<(), Refusal> {
        match self.within.len() + more > DEPTH {
            true => Err(at.refuse(format!("DAG files may be nested at most {DEPTH} deep"))),
            false => Ok(()),
        }
    }

    pub(super) fn graph(&mut self, folder: &str, file: &str, at: &At) -> Result<Rc<Graph>, Refusal> {
        let key = (folder.to_owned(), join(folder, file));
        if let Some(graph) = self.graphs.get(&key) {
            return self.check_depth(graph.depth + 1, at).map(|()| graph.clone());
        }
        let path = &key.1;
        let graph = Rc::new(self.enter(path, at, |reader, text| Graph::parse(text, Some(path), folder, reader))?);
        self.graphs.insert(key, graph.clone());
        Ok(graph)
    }

    /// A submit description, a JSDL file or a batch script.
    pub(super) fn body(&mut self, folder: &Rc<str>, file: &str, at: &At) -> Result<Body, Refusal> {
        let key = (folder.clone(), file.to_owned());
        if let Some(body) = self.bodies.get(&key) {
            return Ok(body.clone());
        }
        let path = join(folder, file);
        let bytes = self.bytes(&path, at)?;
        let text = text::decode(&bytes);
        let body = if text.trim_start().starts_with('<') || is_script(&text) {
            Body::Foreign(Rc::new(foreign::Foreign::read(&path, &bytes, self)?))
        } else {
            let start = At { file: Some(path.into()), line: 1 };
            Body::Submit(Rc::new(Description::parse(text::lines(&text), &start, false)?))
        };
        self.bodies.insert(key, body.clone());
        Ok(body)
    }
}
