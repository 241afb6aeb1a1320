//! Finds a model's files: the user's, those pulled by name, or those in memory.

use std::borrow::Cow;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jetkern_import::{Model, ModelBytes, ModelSource};
use jetkern_plan::PlanError;

use crate::card::{self, Card};
use crate::notes::Notes;
use crate::{Error, catalogue, fingerprint};

const BUILT_IN_SYMBOL: &[u8] = include_bytes!("../../../models/qr/qr-symbol.json");
const BUILT_IN_PARAMS: &[u8] = include_bytes!("../../../models/qr/qr-0000.params");
const BUILT_IN_CARD: &str = include_str!("../../../models/qr/qr.toml");
const BUILT_IN_NAME: &str = "the built-in QR code finder";
const IN_MEMORY_NAME: &str = "the model in memory";

/// A file of a model: where it is, or what is in it.
#[derive(Clone)]
pub(crate) enum Part {
    File(PathBuf),
    Bytes(Arc<Cow<'static, [u8]>>),
}

impl fmt::Debug for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.fmt(f),
            Self::Bytes(bytes) => write!(f, "{} bytes", bytes.len()),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct ModelChoice {
    /// `None` is the built-in model.
    pub graph: Option<Part>,
    pub params: Option<Part>,
    pub epoch: Option<u32>,
    pub card: Option<PathBuf>,
}

impl ModelChoice {
    pub(crate) fn check(&self) -> Result<(), Error> {
        let problem = match (&self.graph, &self.params, self.epoch) {
            (None, Some(_), _) | (None, _, Some(_)) => "params or an epoch were given, but no model",
            (Some(Part::Bytes(_)), _, Some(_)) => "an epoch chooses among files, but the model is in memory",
            (Some(Part::File(_)), Some(Part::Bytes(_)), _)
            | (Some(Part::Bytes(_)), Some(Part::File(_)), _) => {
                "the model and its params must both be files, or both be in memory"
            }
            _ => return Ok(()),
        };
        Err(Error::invalid(problem))
    }

    pub(crate) fn name(&self) -> String {
        match &self.graph {
            Some(Part::File(path)) => path.display().to_string(),
            Some(Part::Bytes(_)) => IN_MEMORY_NAME.into(),
            None => BUILT_IN_NAME.into(),
        }
    }

    /// A model that is built in or in memory has no `files`.
    pub(crate) fn read(&self, notes: &Notes) -> Result<Model, Error> {
        let (params, weights) = match &self.params {
            Some(Part::File(path)) => (Some(path.clone()), None),
            Some(Part::Bytes(bytes)) => (None, Some(&bytes[..])),
            None => (None, None),
        };
        let model = match &self.graph {
            Some(Part::File(path)) => {
                let path = catalogue::resolve(path, notes)?;
                jetkern_import::load(&ModelSource { path, params, epoch: self.epoch })
            }
            Some(Part::Bytes(graph)) => {
                jetkern_import::load_bytes(IN_MEMORY_NAME, ModelBytes { graph, weights })
            }
            None => {
                let bytes = ModelBytes { graph: BUILT_IN_SYMBOL, weights: Some(BUILT_IN_PARAMS) };
                jetkern_import::load_bytes(BUILT_IN_NAME, bytes)
            }
        };
        let model = model.map_err(Error::of_import)?;
        model.notes.iter().for_each(|text| notes.tell(text));
        Ok(model)
    }

    /// The card, which is empty where there is none, and the file that it came from.
    pub(crate) fn read_card(&self, model: &Model) -> Result<(Card, Option<PathBuf>), Error> {
        // A link that leads nowhere is a card that was meant to be there.
        let beside =
            || Some(card::path_beside(model.files.first()?)).filter(|path| path.symlink_metadata().is_ok());
        match self.card.clone().or_else(beside) {
            Some(path) => Ok((Card::read(&path)?, Some(path))),
            None if self.graph.is_some() => Ok((Card::default(), None)),
            None => Ok((Card::parse(BUILT_IN_CARD, Path::new("")).map_err(Error::model)?, None)),
        }
    }

    /// Of the model's contents, wherever they are. `files` are those that [`read`](Self::read) found.
    pub(crate) fn sha256(&self, files: &[PathBuf]) -> Result<String, Error> {
        let hashes = match &self.graph {
            Some(Part::File(_)) => {
                files.iter().map(|file| fingerprint::of_file(file)).collect::<Result<_, _>>()?
            }
            Some(Part::Bytes(_)) => [&self.graph, &self.params]
                .into_iter()
                .filter_map(|part| {
                    if let Some(Part::Bytes(bytes)) = part {
                        Some(jetkern_kernels::sha256(bytes))
                    } else {
                        None
                    }
                })
                .collect(),
            None => Vec::from([BUILT_IN_SYMBOL, BUILT_IN_PARAMS].map(jetkern_kernels::sha256)),
        };
        Ok(fingerprint::of_hashes(&hashes))
    }

    pub(crate) fn refuse(&self, error: PlanError) -> Error {
        Error::of_plan(&self.name(), error)
    }
}
