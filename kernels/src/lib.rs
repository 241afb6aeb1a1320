//! The CUDA kernels: their catalogue, how they are compiled, and the bundle that holds them.

pub mod args;
pub mod bundle;
pub mod catalog;
pub mod compile;
mod hash;
pub mod header;

pub use bundle::{Bundle, BundleError, ImageInfo, ImageKind, KernelReport, Manifest, Packing, Purpose};
pub use hash::{Fingerprint, sha256, sha256_of_reader};
