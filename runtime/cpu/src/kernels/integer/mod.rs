//! The inner loops over INT8 maps, each written once over [`Integers`](crate::simd::integer::Integers).
//!
//! Sums are exact, and the floats that follow them are rounded as the reference engine rounds them, so every
//! instruction set gives the same bytes. Only swish and hard swish can differ, by a step in a rare value,
//! and the level that a NaN gets.

pub mod bytes;
pub mod dense;
pub mod depthwise;
pub mod finish;

use super::Kernel;
use super::pixelwise::Maximum;
use super::rearrange::CopyChannels;

/// Bytes that one lane of a dot product takes.
pub const DOT_BYTES: usize = 4;

/// Returns how far it has prefetched.
type DenseKernel = unsafe fn(&dense::Tiles<'_>) -> *const u8;

/// The dense kernels for one width of panel.
pub struct DenseTiles {
    pub vectors: usize,
    /// Each with its height in pixels: the one that does most of the work, and a low one for what is left.
    pub heights: [(usize, DenseKernel); 2],
}

pub struct IntegerKernels {
    pub name: &'static str,
    /// Sums in a vector. An INT8 map's pixels have room for a multiple of this many channels.
    pub lanes: usize,
    /// As in [`Integers`](crate::simd::integer::Integers).
    pub offset: u8,
    /// How long a vector of dot products takes, in vector multiply-adds.
    pub dot_cycles: usize,
    /// Widest first, down to one vector.
    pub dense: &'static [DenseTiles],
    /// For patches three columns wide at strides 1 and 2, and one column wide at any stride.
    pub depthwise: [unsafe fn(&depthwise::Row<'_>); 3],
    pub quantise: Kernel<bytes::Conversion>,
    pub dequantise: Kernel<bytes::Conversion>,
    pub maximum: unsafe fn(&Maximum<'_, u8>),
    pub copy: Kernel<CopyChannels<u8>>,
}

impl IntegerKernels {
    /// How a map holds an INT8 level.
    pub fn byte(&self, level: i8) -> u8 {
        self.offset.wrapping_add_signed(level)
    }
}

/// Defines `KERNELS`. A tile is (pixels, or fewer pixels) x vectors, and either way a multiple of four sums.
macro_rules! table {
    (
        name: $name:literal,
        vector: $vector:ty,
        attribute: $attribute:meta,
        tiles: [$(($tall:literal, $low:literal) x $vectors:literal),*],
        dot_cycles: $dot_cycles:literal,
    ) => {
        use $crate::kernels::integer::{self as kernels, DenseTiles, IntegerKernels};
        use $crate::kernels::{pixelwise, rearrange};

        pub static KERNELS: IntegerKernels = IntegerKernels {
            name: $name,
            lanes: <$vector>::LANES,
            offset: <$vector>::OFFSET,
            dot_cycles: $dot_cycles,
            dense: &[$(DenseTiles {
                vectors: $vectors,
                heights: [($tall, dense::<$tall, $vectors>), ($low, dense::<$low, $vectors>)],
            }),*],
            depthwise: [depthwise::<3, 1>, depthwise::<3, 2>, depthwise::<1, 1>],
            quantise,
            dequantise,
            maximum,
            copy,
        };

        #[$attribute]
        unsafe fn dense<const HEIGHT: usize, const VECTORS: usize>(job: &kernels::dense::Tiles<'_>) -> *const u8 {
            kernels::dense::run::<$vector, HEIGHT, VECTORS>(job, finish::<VECTORS>)
        }

        #[$attribute]
        unsafe fn depthwise<const TAPS: usize, const STRIDE: usize>(job: &kernels::depthwise::Row<'_>) {
            kernels::depthwise::run::<$vector, TAPS, STRIDE>(job, finish::<1>)
        }

        #[$attribute]
        unsafe fn finish<const VECTORS: usize>(
            target: &kernels::finish::Target<'_>,
            tile: &kernels::finish::Tile,
            sums: *const $vector,
        ) {
            kernels::finish::any::<$vector, VECTORS>(target, tile, sums)
        }

        #[$attribute]
        unsafe fn quantise(job: &kernels::bytes::Conversion) {
            kernels::bytes::quantise::<$vector>(job)
        }

        #[$attribute]
        unsafe fn dequantise(job: &kernels::bytes::Conversion) {
            kernels::bytes::dequantise::<$vector>(job)
        }

        #[$attribute]
        unsafe fn maximum(job: &pixelwise::Maximum<'_, u8>) {
            kernels::bytes::maximum::<$vector, { <$vector>::LANES }, { size_of::<$vector>() }>(job)
        }

        #[$attribute]
        unsafe fn copy(job: &rearrange::CopyChannels<u8>) {
            rearrange::copy::<u8, { size_of::<$vector>() }>(job)
        }
    };
}
pub(crate) use table;
