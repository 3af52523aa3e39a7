//! The Sweep elements, as the model's sweep and the parameter that each of its placeholders stands for.

use std::collections::BTreeMap;

use gridcoop_model::{Axis, JobPath, Level, Preparation, Sweep};

use super::parameter::{Parameter, in_document};
use super::{Budget, series};
use crate::Draft;
use crate::Refusal;
use crate::jsdl::Description;
use crate::xml::{Document, Element, Spot};

/// Each with the text that replaces it.
type Tokens = Vec<(String, String)>;

pub(super) struct Plan<'a> {
    pub(super) document: &'a Document<'a>,
    pub(super) description: Description<'a>,
    pub(super) budget: Budget<'a>,
    /// Each with the element that first names it.
    pub(super) parameters: Vec<(Parameter, Element<'a>)>,
    pub(super) defaults: Vec<String>,
}

impl<'a> Plan<'a> {
    /// The Sweeps in `parent`. `taken` are the placeholders that the sweeps around them set.
    pub(super) fn levels(&mut self, parent: Element<'a>, taken: &[u32]) -> Result<Vec<Level>, Refusal> {
        let mut levels = Vec::new();
        for sweep in parent.children("Sweep") {
            let (mut taken, mut axes) = (taken.to_vec(), Vec::new());
            for assignment in sweep.children("Assignment") {
                let placeholders = self.placeholders(assignment, &mut taken)?;
                axes.push(Axis { placeholders, series: series::read(assignment)? });
            }
            levels.push(Level::new(axes, self.levels(sweep, &taken)?).map_err(|cause| sweep.blame(cause))?);
        }
        Ok(levels)
    }

    fn placeholders(&mut self, assignment: Element<'a>, taken: &mut Vec<u32>) -> Result<Vec<u32>, Refusal> {
        let (before, root) = (taken.len(), self.document.root());
        let mut selectors: Vec<Element> = assignment.children("Parameter").collect();
        for node in assignment.children("DocumentNode") {
            node.skip(&["NamespaceBinding"]);
            selectors.push(node.required("Match")?);
        }
        if selectors.is_empty() && assignment.children("FileSweep").next().is_none() {
            return Err(assignment.refuse("changes nothing; give it a DocumentNode or a FileSweep"));
        }
        for selector in selectors {
            self.budget.spend_on_search()?;
            if let Some((parameter, default)) = in_document(selector, root, self.description)? {
                self.take(parameter, default, selector, taken)?;
            }
        }
        for sweep in assignment.children("FileSweep") {
            self.budget.spend_on_search()?;
            let (folder, start) = (self.description.folder()?, taken.len());
            for template in sweep.children("TemplateFile") {
                for element in sweep.children("FileToken") {
                    let token = element.attribute("value").filter(|token| !token.is_empty());
                    let token = token.ok_or_else(|| element.refuse("needs a value, which is the text to replace"))?;
                    let default = element.attribute("assignDefault").unwrap_or_else(|| token.clone());
                    self.take(Parameter::Token { file: folder.file(template)?, token }, default, template, taken)?;
                }
            }
            if taken.len() == start {
                return Err(sweep.refuse("needs a TemplateFile and a FileToken"));
            }
        }
        Ok(taken[before..].into())
    }

    fn take(&mut self, new: Parameter, default: String, by: Element<'a>, taken: &mut Vec<u32>) -> Result<(), Refusal> {
        let known = self.parameters.iter().position(|(known, _)| *known == new || known.overlaps(&new));
        match known {
            Some(at) if self.parameters[at].0 != new || taken.contains(&(at as u32)) => {
                let line = self.parameters[at].1.line();
                return Err(by.refuse(format!("changes text that line {line} also changes; keep one")));
            }
            Some(at) => taken.push(at as u32),
            None if self.parameters.len() == Sweep::MAX_PLACEHOLDERS => {
                return Err(by.refuse(format!("passes the limit of {} parameters", Sweep::MAX_PLACEHOLDERS)));
            }
            None => {
                taken.push(self.parameters.len() as u32);
                self.parameters.push((new, by));
                self.defaults.push(default);
            }
        }
        Ok(())
    }

    /// The job that the document would describe if its parameters had these texts.
    pub(super) fn job_with(&self, values: &[String]) -> Result<Draft, Refusal> {
        self.budget.spend_on_job()?;
        let mut edits = Vec::new();
        let mut fills: BTreeMap<&JobPath, (Element, Tokens)> = BTreeMap::new();
        for ((parameter, element), value) in self.parameters.iter().zip(values) {
            match parameter {
                Parameter::Text { spot, text, bytes, .. } => edits.push((spot, text, bytes, value)),
                Parameter::Token { file, token } => {
                    fills.entry(file).or_insert((*element, Vec::new())).1.push((token.clone(), value.clone()));
                }
            }
        }
        // From the end of each text, so that the earlier offsets stay true.
        edits.sort_by_key(|(_, _, bytes, _)| std::cmp::Reverse(bytes.start));
        let mut texts: BTreeMap<Spot, String> = BTreeMap::new();
        for (spot, text, bytes, value) in edits {
            texts.entry(spot.clone()).or_insert_with(|| text.clone()).replace_range(bytes.clone(), value);
        }
        let mut draft = self.document.with_texts(texts, || self.description.job())?;
        for (path, (element, tokens)) in fills {
            if !draft.may_have(path) {
                return Err(
                    element.refuse(format!("{:?} is not staged; add a DataStaging with a Source", path.as_str()))
                );
            }
            draft.spec.preparations.push(Preparation::Fill { path: path.clone(), tokens });
        }
        Ok(draft)
    }
}
