//! Cases for the integer kernels. Their results must equal the reference's, but for a curve's.

use jetkern_kernels::catalog::{Kernel, Kind, Tile};
use jetkern_plan::synthetic::{self, ConvSpec, NetworkBuilder};
use jetkern_plan::{Activation, Conv, Layer, MapId, PoolKind, Sink, TableSlot};

use super::cases::{self, Case, Feed};
use crate::precision::Precision;

pub fn for_kernel(kernel: &Kernel) -> Option<Case> {
    if let Some(tile) = kernel.tile {
        return Some(if tile.kind == Kind::Quantising { stem(tile) } else { side_by_side(tile) });
    }
    let shape = [5, 7, 19];
    Some(match kernel.name {
        "depthwise_i8" => levels(shape, |net, x| {
            let conv = net.new_conv(x, &ConvSpec::depthwise(shape[2], 5, 1));
            with_second_result(net, Conv { residual: Some(x), ..conv }).to_vec()
        }),
        "pool_i8" => levels(shape, |net, x| {
            let x = cases::pool(net, x, PoolKind::Max, synthetic::window(3, 1, 1));
            let x = cases::pool(net, x, PoolKind::Max, synthetic::window(2, 2, 0));
            vec![cases::affine(net, x, Activation::RELU)]
        }),
        "gather_i8" => {
            levels(shape, |net, x| vec![net.gather((0..17).map(|c| (x, c * 5 % shape[2])).collect())])
        }
        _ => return None,
    })
}

/// From Orin on, SiLU uses `tanh.approx`, whose 11 bits put some results on the next level.
pub const SWISH_TOLERANCE: f32 = 1e-2;

/// All the kernels share their activations, so the simplest stands for them.
pub fn with_swish(kernel: &Kernel) -> Option<Case> {
    let spec = ConvSpec { activation: Activation::Swish, ..ConvSpec::depthwise(19, 3, 1) };
    (kernel.name == "depthwise_i8").then(|| levels([5, 7, spec.filters], |net, x| vec![net.conv(x, &spec)]))
}

/// Two layers for one launch, each two rounds deep. One has a stride, and the other a residual and a second result.
fn side_by_side(tile: Tile) -> Case {
    let channels = 2 * tile.vectors * Precision::Int8.lanes() - 3;
    levels([5, tile.rows / 5 - 1, channels], |net, x| {
        let layer = |net: &mut NetworkBuilder, filters, stride| match tile.kind {
            Kind::Separable => {
                let x = net.conv(x, &ConvSpec::depthwise(channels, 3, stride));
                net.new_conv(x, &ConvSpec::new(filters, 1, 1))
            }
            _ => net.new_conv(x, &ConvSpec::new(filters, 4 - stride, stride)),
        };
        let strided = layer(net, tile.filters - 3, 2);
        let strided = net.push_conv(strided);
        let conv = layer(net, channels, 1);
        [&[strided][..], &with_second_result(net, Conv { residual: Some(x), ..conv })].concat()
    })
}

fn stem(tile: Tile) -> Case {
    levels([9, tile.rows / 2 - 1, 3], |net, x| {
        vec![exact_in_halves(net, x, &ConvSpec::new(tile.filters - 3, 3, 2))]
    })
}

/// A layer whose products and sums need no rounding, for an input from [`levels`].
pub fn exact_in_halves(net: &mut NetworkBuilder, input: MapId, spec: &ConvSpec) -> MapId {
    let conv = net.new_conv(input, spec);
    net.push_conv(Conv { weights: conv.weights.iter().copied().map(coarse).collect(), ..conv })
}

fn coarse(value: f32) -> f32 {
    (value * 256.0).round() / 256.0
}

/// Adds `conv`, with a batch norm as its second result.
pub fn with_second_result(net: &mut NetworkBuilder, conv: Conv) -> [MapId; 2] {
    let rescaled = (net.random.affine(conv.shape.channels, Activation::RELU), net.map(conv.shape));
    let second = rescaled.1;
    [net.push_conv(Conv { rescaled: Some(rescaled), ..conv }), second]
}

/// The maps that `build` makes of a random input of height, width and channels. The input is exact in halves, and its
/// zero point is far from 0.
pub fn levels(
    [height, width, channels]: [usize; 3],
    build: impl FnOnce(&mut NetworkBuilder, MapId) -> Vec<MapId>,
) -> Case {
    let mut net = NetworkBuilder::new(height, width, channels, (height * width * channels) as u64);
    let input = net.input();
    for map in build(&mut net, input) {
        show(&mut net, map);
    }
    let input = net.random_input().into_iter().map(|value| coarse(0.6 * value + 0.4)).collect();
    Case { program: net.finish(), feed: Feed::Tensor(input) }
}

/// Copies a map to a table by an integer layer. An export would have it stored in halves.
fn show(net: &mut NetworkBuilder, map: MapId) {
    let shape = net.network.shape(map);
    let channels = shape.channels;
    let conv = net.new_conv(map, &ConvSpec { activation: Activation::NONE, ..ConvSpec::new(channels, 1, 1) });
    let slot = TableSlot { table: net.table(shape.elements()), offset: 0, channels };
    net.push(Layer::Conv(Conv {
        weights: (0..channels * channels).map(|index| f32::from(index % (channels + 1) == 0)).collect(),
        bias: vec![0.0; channels],
        output: Sink::Tables(vec![slot]),
        ..conv
    }));
}
