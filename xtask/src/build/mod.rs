//! `cargo xtask build`: kernel images, then the binary that embeds them, then the audit.

mod app;
mod audit;
mod binary;
mod detect;
pub mod library;
mod target;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, anyhow, bail};
use jetkern_kernels::bundle::PackedImage;
use jetkern_kernels::compile::{self, Compiler, Coverage, Demand, FLOOR_SM, Job, Sources};
use jetkern_kernels::{Bundle, ImageInfo, Manifest, Purpose};
use jetkern_targets::{Board, Gpu, JetPack, Sm};

use crate::board::{Facts, Host};
use crate::judges::Nvrtc;
use crate::toolchain::Toolchains;
use crate::workspace::{self, megabytes};

#[derive(clap::Args, Default, Clone)]
pub struct Args {
    /// The GPU's SM: 53, 62, 72, 87 or 110, or several [default: this machine's GPU]
    #[arg(long, value_name = "SM", value_delimiter = ',', value_parser = Gpu::named)]
    pub arch: Vec<&'static Gpu>,
    /// A board in place of its SM: nano, tx1, tx2, xavier, xavier-nx, orin, orin-nx, orin-nano, thor
    #[arg(long, value_delimiter = ',', value_parser = Board::named)]
    pub board: Vec<&'static Board>,
    /// Ask this board over ssh, and build for exactly its GPU and JetPack
    #[arg(long, value_name = "USER@BOARD", conflicts_with_all = ["arch", "board"])]
    pub host: Option<Host>,
    /// Cover only this JetPack, such as 4.6 [default: every one from 3.2 on]
    #[arg(long, value_delimiter = ',', value_parser = JetPack::named)]
    pub jetpack: Vec<&'static JetPack>,
    /// Embed cubins only, and leave out the JetPacks that need PTX
    #[arg(long)]
    pub no_ptx: bool,
    /// Compile the kernels with this nvcc
    #[arg(long, value_name = "PATH")]
    pub nvcc: Option<PathBuf>,
    /// Use the pinned tools even where this machine has its own
    #[arg(long, conflicts_with = "nvcc")]
    pub pinned: bool,
    /// Fetch nothing; name what is missing
    #[arg(long)]
    pub offline: bool,
    /// Make a binary for this machine, with the same kernel images
    #[arg(long)]
    pub native: bool,
    /// Put the result here [default: target/dist/sm72 and the like]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Use cargo's dev profile, which builds sooner and runs slower
    #[arg(long)]
    pub dev: bool,
    /// Make only kernels.bundle, which JETKERN_BUNDLE can name in any cargo build
    #[arg(long)]
    pub bundle_only: bool,
    /// Also make libjetkern.so and jetkern.h, for C and C++
    #[arg(long, conflicts_with_all = ["bundle_only", "manifest_path"])]
    pub library: bool,
    /// For tests: take the CUDA sources from this folder
    #[arg(long, hide = true, value_name = "DIR")]
    pub sources: Option<PathBuf>,
    /// For tests: make the PTX with the NVRTC of CUDA 10.2, a stand-in for JetPack 4's own nvcc
    #[arg(long, hide = true)]
    pub nvrtc: bool,
    #[command(flatten)]
    pub app: app::AppArgs,
}

impl Args {
    /// With cubins only, a JetPack that was not named may go unserved.
    fn demand(&self) -> Demand {
        if self.no_ptx && self.jetpack.is_empty() {
            Demand::SomeJetPackOfEachGpu
        } else {
            Demand::EveryJetPack
        }
    }
}

pub struct Built {
    /// The binary, or the bundle.
    pub path: PathBuf,
    /// A crate's further programs, or the bundle of a user's kernels.
    pub others: Vec<PathBuf>,
    pub user_images: Vec<ImageInfo>,
    pub manifest: Manifest,
    pub coverage: Coverage,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let Built { path, others, user_images, manifest, coverage } = match &args.host {
        Some(host) => Facts::probe(host)?.build(&args)?,
        None => build(&args, |_, _| {})?,
    };
    println!("{}", coverage.table(&manifest.images));
    if !user_images.is_empty() {
        println!("your kernels:\n{}", coverage.table(&user_images));
    }
    // A bundle has no id, and nor has a program that holds none.
    let id =
        if manifest.build_id.is_empty() { String::new() } else { format!(", build {}", manifest.build_id) };
    for path in [path].iter().chain(&others) {
        let size = megabytes(path.metadata()?.len());
        let shown =
            std::env::current_dir().ok().and_then(|here| path.strip_prefix(here).ok()).unwrap_or(path);
        println!("built {} ({size:.1} MB{id})", shown.display());
    }
    Ok(ExitCode::SUCCESS)
}

/// `equip` may give each SM's job further assemblers, such as a board's own ptxas.
pub fn build(args: &Args, equip: impl Fn(&mut Job, &Coverage)) -> Result<Built> {
    args.app.check(args.bundle_only)?;
    let coverage = target::coverage(args)?;
    let tools = Toolchains { pinned: args.pinned, nvcc: args.nvcc.clone(), ..Toolchains::new(args.offline) };
    let needs_cross = !args.native && !args.bundle_only;
    let (jobs, cross) = both(
        jobs(args, &coverage, &tools, equip),
        needs_cross.then(|| tools.cross_for(coverage.glibc())).transpose(),
    )?;

    // These come first, since they are the ones that may not compile.
    let user_images = app::images(args, &tools.cache, &jobs, &coverage)?;
    let user_bundle = Bundle::new(&user_images).with_purpose(Purpose::UserKernels);
    let images = images(args, &coverage, &tools, &jobs)?;
    let bundle = Bundle::new(&images);
    let folder = args.out.clone().unwrap_or_else(|| {
        let native = if args.native { "-native" } else { "" };
        workspace::target_dir().join("dist").join(folder_name(&coverage.sms()) + native)
    });
    if args.bundle_only {
        let path = folder.join("kernels.bundle");
        compile::write_atomically(&path, &bundle.to_bytes())?;
        let others = Vec::from_iter(args.app.kernels.is_some().then(|| folder.join("user.bundle")));
        others.iter().try_for_each(|path| compile::write_atomically(path, &user_bundle.to_bytes()))?;
        let user_images = user_bundle.manifest.images;
        return Ok(Built { path, others, user_images, manifest: bundle.manifest, coverage });
    }
    if let Some(manifest_path) = &args.app.manifest_path {
        let (bundle, cross) =
            (bundle.with_purpose(Purpose::UserProgram), cross.as_ref().zip(Some(coverage.glibc())));
        let app = app::App { args, manifest_path, bundle, user_bundle, cross };
        let (mut others, manifest) = app.build(&folder)?;
        let user_images = app.user_bundle.manifest.images;
        return Ok(Built { path: others.remove(0), others, user_images, manifest, coverage });
    }
    let products =
        Vec::from_iter([&binary::PROGRAM].into_iter().chain(args.library.then_some(&library::PRODUCT)));
    let mut linked = binary::link(&products, &bundle, cross.as_ref(), args)?;
    let (program, library) = (linked.remove(0), linked.pop());
    let board_glibc = cross.as_ref().map(|_| coverage.glibc());
    let manifest = audit::check(&program, &bundle.manifest.images, board_glibc)?;
    if let Some(library) = library {
        library::check(&library, &bundle, board_glibc)?;
        library::install(&library, &folder)?;
    }
    let path = folder.join("jetkern");
    binary::install(&program, &path)?;
    Ok(Built { path, others: Vec::new(), user_images: Vec::new(), manifest, coverage })
}

/// `sm62-sm72`.
pub fn folder_name(sms: &[Sm]) -> String {
    sms.iter().map(|sm| format!("sm{}", sm.0)).collect::<Vec<_>>().join("-")
}

/// Reports the errors of both, so that one run names every missing tool.
pub fn both<A, B>(a: Result<A>, b: Result<B>) -> Result<(A, B)> {
    match (a, b) {
        (Err(a), Err(b)) if !format!("{a:#}").contains(&format!("{b:#}")) => {
            Err(anyhow!("{a:#}\nerror: {b:#}"))
        }
        (a, b) => Ok((a?, b?)),
    }
}

fn jobs(
    args: &Args,
    coverage: &Coverage,
    tools: &Toolchains,
    equip: impl Fn(&mut Job, &Coverage),
) -> Result<Vec<Job>> {
    let job = |sm| {
        if args.nvrtc {
            return Nvrtc::job(tools, sm);
        }
        let nvcc = tools.nvcc_for(sm)?;
        eprintln!("kernels for {sm}: nvcc {} ({})", nvcc.release(), nvcc.path.display());
        let mut job = Job::new(sm, nvcc)?;
        equip(&mut job, coverage);
        if job.would_gain_from(Toolchains::JETPACK_5_PTXAS, coverage) {
            match tools.jetpack_5_ptxas() {
                Ok(ptxas) => job.older.push(Box::new(ptxas)),
                // A pinned build must come out the same on every PC.
                Err(error) if args.pinned => return Err(error),
                Err(error) => {
                    eprintln!("note: JetPack 5 gets no cubin for {sm}, so it needs the PTX: {error:#}")
                }
            }
        }
        Ok(job)
    };
    let sms = coverage.sms();
    let mut jobs = Ok(Vec::new());
    for &sm in &sms {
        jobs = both(jobs, job(sm)).map(|(jobs, job)| jobs.into_iter().chain([job]).collect());
    }
    if args.no_ptx || args.nvrtc || sms.contains(&FLOOR_SM) {
        return jobs;
    }
    // CUDA 13 cannot make the floor PTX. A PC can fetch an nvcc that does; a board does without.
    let floor = match tools.nvcc_for(FLOOR_SM) {
        Err(error) if cfg!(target_arch = "aarch64") => {
            eprintln!("note: there is no floor PTX in this build: {error:#}");
            return jobs;
        }
        Err(_) if tools.nvcc.is_some() && jobs.is_ok() => tools.pinned_nvcc_for(FLOOR_SM),
        floor => floor,
    };
    let (mut jobs, floor) = both(jobs, floor)?;
    jobs.push(Job::new(FLOOR_SM, floor)?);
    Ok(jobs)
}

fn images(args: &Args, coverage: &Coverage, tools: &Toolchains, jobs: &[Job]) -> Result<Vec<PackedImage>> {
    let sources =
        args.sources.as_deref().map_or_else(|| Sources::of_checkout(workspace::root()), Sources::read)?;
    let images = compile::make_images(&tools.cache, &sources, jobs, coverage, !args.no_ptx)?;
    let infos = Bundle::new(&images).manifest.images;
    if let Err(gaps) = coverage.check(&infos, args.demand()) {
        let help = if args.no_ptx {
            "leave out --no-ptx, or pass --nvcc with one that is no newer than the board's driver"
        } else {
            "this nvcc's PTX is too new for that driver: pass --pinned, or narrow the build with --jetpack"
        };
        bail!("{gaps}\n  help: {help}");
    }
    Ok(images)
}
