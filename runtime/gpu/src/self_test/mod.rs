//! Runs every kernel of the loaded image against the reference engine.

pub(crate) mod cases;
pub(crate) mod int8;

use std::sync::Arc;

use cases::{Case, Feed};
use jetkern_driver::Gpu;
use jetkern_kernels::catalog::{Kernel, Kind};
use jetkern_plan::reference::ReferenceRunner;
use jetkern_plan::synthetic::relative_error;
use jetkern_plan::{Detection, EngineError, Found, Numbers, Program, Runner, TableId};

use crate::engine::target;
use crate::precision::Precision;
use crate::schedule::{Choice, Overrides, Target};
use crate::typed::Typed;
use crate::{GpuProgram, GpuRunner};

#[derive(Clone, Debug)]
pub struct KernelCheck {
    pub kernel: &'static str,
    /// What went wrong, if anything did.
    pub failure: Option<String>,
}

/// One result for each kernel of the image, up to the first fault that ends the context. A kernel that its
/// case did not run has failed.
pub fn self_test(gpu: Gpu) -> Vec<KernelCheck> {
    let run = |kernel| {
        check(&gpu, kernel, &cases::for_kernel(kernel).ok_or("no case tests it")?)?;
        int8::with_swish(kernel)
            .map_or(Ok(()), |case| check_within(&gpu, kernel, &case, int8::SWISH_TOLERANCE))
    };
    let kernels = target(&gpu).kernels.into_iter().take_while(|_| !gpu.is_lost());
    kernels.map(|kernel| KernelCheck { kernel: kernel.name, failure: run(kernel).err() }).collect()
}

/// An engine for `case` that has no other tile to choose than `kernel`'s.
#[cfg(test)]
pub(crate) fn engine_for(gpu: &Gpu, kernel: &Kernel, case: &Case) -> Result<GpuRunner, EngineError> {
    engine_with(gpu, kernel, case, &cases::numbers(kernel, case), Overrides::new())
}

fn engine_with(
    gpu: &Gpu,
    kernel: &Kernel,
    case: &Case,
    numbers: &Numbers,
    overrides: Overrides,
) -> Result<GpuRunner, EngineError> {
    let mut target = target(gpu);
    target.sm_count = 1;
    target.overrides = overrides;
    target.kernels.retain(|other| match (other.tile, kernel.tile) {
        (Some(theirs), Some(ours)) if theirs.kind == ours.kind => theirs == ours,
        (Some(theirs), _) => {
            theirs.kind == Kind::Conv
                && kernel.tile.is_none_or(|ours| matches!(ours.kind, Kind::Separable | Kind::Quantising))
        }
        (None, _) => true,
    });
    let program = typed(case, numbers, &target);
    Ok(GpuRunner::of(Arc::new(GpuProgram::for_target(gpu.clone(), &program, &target, false)?)))
}

fn typed(case: &Case, numbers: &Numbers, target: &Target) -> Program {
    Typed::new(&mut case.program.clone(), numbers, target).clone()
}

pub(crate) fn check(gpu: &Gpu, kernel: &Kernel, case: &Case) -> Result<(), String> {
    let tolerance = match cases::precision(kernel) {
        Precision::Int8 => 0.0,
        Precision::Half => 3e-3,
        Precision::Single => 1e-5,
    };
    check_within(gpu, kernel, case, tolerance)
}

fn check_within(gpu: &Gpu, kernel: &Kernel, case: &Case, tolerance: f32) -> Result<(), String> {
    let message = |error: EngineError| error.to_string();
    // The reference is the slow part of a self-test, so its ranges and results serve every engine.
    let numbers = cases::numbers(kernel, case);
    let mut reference = ReferenceRunner::new(typed(case, &numbers, &target(gpu)));
    let expected = results(&mut reference, case).map_err(message)?;
    engines(gpu, kernel, case, &numbers).map_err(message)?.into_iter().try_for_each(|mut engine| {
        let first = usize::from(matches!(case.feed, Feed::Tensor(_)));
        if engine.program.pipeline().launches().skip(first).all(|(launch, _)| launch.kernel != kernel) {
            return Err("its case does not run it".to_owned());
        }
        if matches!(case.feed, Feed::Detect(..)) {
            // An engine's first frame goes launch by launch. Later ones replay a graph, so one of those is judged.
            results(&mut engine, case).map_err(message)?;
        }
        compare(&results(&mut engine, case).map_err(message)?, &expected, tolerance)
    })
}

/// One with the kernel's tiles whole and, if it can share their depth among blocks, one that does.
fn engines(
    gpu: &Gpu,
    kernel: &Kernel,
    case: &Case,
    numbers: &Numbers,
) -> Result<Vec<GpuRunner>, EngineError> {
    let engine = |overrides| engine_with(gpu, kernel, case, numbers, overrides);
    let usual = engine(Overrides::new())?;
    if !kernel.tile.is_some_and(|tile| tile.core.is_tensor() || tile.core.is_half2()) {
        return Ok(vec![usual]);
    }
    let choices: Vec<Choice> =
        usual.program.pipeline().launches().filter_map(|(launch, _)| launch.choice.clone()).collect();
    let overrides = |is_split: bool| -> Overrides {
        let suits = |name: &&String| name.starts_with(kernel.name) && (*name != kernel.name) == is_split;
        choices
            .iter()
            .filter_map(|choice| Some((choice.step, choice.candidates.iter().find(suits)?.clone())))
            .collect()
    };
    let (whole, splits) = (engine(overrides(false))?, overrides(true));
    if splits.is_empty() {
        return Ok(vec![whole]);
    }
    let mut split = engine(splits)?;
    if let Feed::Tensor(input) = &case.feed {
        // Blocks hand over through counters and partial sums, of which nothing may reach the next frame.
        split.run(&input.iter().rev().copied().collect::<Vec<_>>())?;
    }
    Ok(vec![whole, split])
}

/// Each table, and the boxes.
type Results = (Vec<Vec<f32>>, Found);

fn compare(
    (tables, found): &Results,
    (expected_tables, expected): &Results,
    tolerance: f32,
) -> Result<(), String> {
    for (table, expected) in tables.iter().zip(expected_tables) {
        // The norm would let one wrong element of many pass.
        let largest = expected.iter().fold(0.0f32, |largest, value| largest.max(value.abs()));
        let worst = table.iter().zip(expected).fold(0.0f32, |worst, (a, b)| worst.max((a - b).abs()));
        let error = relative_error(table, expected);
        if error > tolerance || worst > 3.0 * tolerance * largest {
            return Err(format!(
                "it is off by {error:.1e} (relative L2), at worst by {worst:.1e} of {largest:.1e}"
            ));
        }
    }
    compare_boxes(&found.boxes, &expected.boxes)?;
    if found.was_cut != expected.was_cut {
        return Err("it is wrong about whether candidates were cut".to_owned());
    }
    Ok(())
}

fn results(engine: &mut dyn Runner, case: &Case) -> Result<Results, EngineError> {
    let mut found = Found::default();
    match &case.feed {
        Feed::Tensor(input) => engine.run(input)?,
        Feed::Pixels(picture) => engine.run_frame(&picture.placed())?,
        Feed::Detect(picture, threshold) => engine.detect(&picture.placed(), *threshold, &mut found)?,
    }
    let tables =
        (0..case.program.network.tables.len()).map(|table| Ok(engine.table(TableId(table))?.to_vec()));
    Ok((tables.collect::<Result<_, EngineError>>()?, found))
}

pub(crate) fn compare_boxes(found: &[Detection], expected: &[Detection]) -> Result<(), String> {
    let is_twin = |a: &Detection, b: &Detection| {
        a.class_id == b.class_id
            && (a.score - b.score).abs() < 1e-5
            && relative_error(&a.corners, &b.corners) < 1e-4
    };
    if let Some((rank, (a, b))) = found.iter().zip(expected).enumerate().find(|(_, (a, b))| !is_twin(a, b)) {
        return Err(format!("box {rank} is {a:?}, not {b:?}"));
    }
    if found.len() != expected.len() {
        return Err(format!("it finds {} boxes, not {}", found.len(), expected.len()));
    }
    Ok(())
}
