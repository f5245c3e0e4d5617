"""`relion_mc motioncorr`: the flags of `relion_run_motioncorr`, and a few of our own."""

import os
from types import SimpleNamespace
from typing import Literal

from relion_mc.cli.parser import Flag, parse, warn
from relion_mc.errors import InputError
from relion_mc.job.control.launcher import detect_launch
from relion_mc.job.control.markers import Status
from relion_mc.job.scheduling.placement import parse_gpus
from relion_mc.job.settings import DEVICES, JobSettings
from relion_mc.motion.settings import Settings

SUMMARY = "Correct the motion in movies, with the flags and files of relion_run_motioncorr."
DEVICE_VARIABLE = "RELION_MC_DEVICE"


def _gain_rotation(word: str) -> int | Literal["auto"]:
    if word not in ("0", "1", "2", "3", "auto"):
        raise ValueError("0, 1, 2, 3 or auto")
    return "auto" if word == "auto" else int(word)


FLAGS = (
    Flag("--i", list, None, "a movie or tilt-series STAR file, or movies or their wildcard (required)"),
    Flag("--in_movies", list, None, "in place of --i, as RELION's External job sends it"),
    Flag("--o", str, "MotionCorr", "output folder"),
    Flag("--angpix", float, None, "movie pixel size in A, where the input does not state it"),
    Flag("--voltage", float, None, "voltage in kV, where the input does not state it"),
    Flag("--first_frame_sum", int, 1, "first frame to use, counted from 1"),
    Flag("--last_frame_sum", int, -1, "last frame to use; 0 or less is the movie's last"),
    Flag("--eer_grouping", int, 40, "raw EER frames in a fraction"),
    Flag("--eer_upsampling", int, 1, "EER grid: 1, 2, 3 for 1, 2, 4 times the detector's side; -1 for half"),
    Flag("--gainref", str, "", "gain reference"),
    Flag("--gain_rot", _gain_rotation, 0, "quarter turns of the gain, 0 to 3, or auto to fit the data"),
    Flag("--gain_flip", int, 0, "flip the turned gain: 1 top to bottom, 2 left to right"),
    Flag("--defect_file", str, "", "list or map of bad pixels"),
    Flag("--skip_defect", bool, help="repair no pixels"),
    Flag("--patch_x", int, 1, "patches along x; local motion needs 3 or more along both axes"),
    Flag("--patch_y", int, 1, "patches along y"),
    Flag("--local_model", str, "field", "smooth field, or RELION's model", choices=("field", "polynomial")),
    Flag("--bfactor", float, 150.0, "low-pass filter of the search, in square A"),
    Flag("--group_frames", int, 1, "frames summed in the patch search"),
    Flag("--interpolate_shifts", bool, help="give patch shifts for every frame instead of every group"),
    Flag("--max_iter", int, 5, "cap on rounds of the search; 0 gives an unaligned sum"),
    Flag("--ccf_downsample", float, 0.0, "size of the correlation map over the image's; 0 is automatic"),
    Flag("--bin_factor", float, 1.0, "Fourier binning of the sums"),
    Flag("--no_early_binning", bool, help="take the power spectrum on the unbinned grid"),
    Flag("--dose_weighting", bool, help="weight the sum by dose"),
    Flag("--dose_per_frame", float, 1.0, "dose of a frame or EER fraction, in electrons per square A"),
    Flag("--preexposure", float, 0.0, "dose before the first frame"),
    Flag("--dose_motionstats_cutoff", float, 4.0, "dose that parts early from late motion"),
    Flag("--save_noDW", bool, help="with --dose_weighting, also write the unweighted sum"),
    Flag("--even_odd_split", bool, help="also write the sums of the even and of the odd frames"),
    Flag("--float16", bool, help="write sums as 16-bit floats; needs --grouping_for_ps"),
    Flag("--grouping_for_ps", int, -1, "frames in a group of the power spectrum; 0 or less for none"),
    Flag("--ps_size", int, 512, "side of the power spectrum"),
    Flag("--skip_logfile", bool, help="leave the single movies out of logfile.pdf"),
    Flag("--only_do_unfinished", bool, help="keep the movies that an earlier run finished"),
    Flag("--do_at_most", int, -1, "correct no more movies than this; less than 0 is no limit"),
    Flag("--strict", bool, help="fail the job if any movie fails"),
    Flag("--watch", bool, help="follow the input as it grows, until a signal or --watch_timeout"),
    Flag("--watch_timeout", float, None, "watch, and end after this many seconds with no new data"),
    Flag("--watch_settle", float, 5.0, "seconds a watched file must stay unchanged to count as written"),
    Flag("--device", str, None, f"default: ${DEVICE_VARIABLE}, else a GPU if there is one", choices=DEVICES),
    Flag("--gpu", parse_gpus, (), "GPUs to use, such as 0,1; under MPI, 0:1 gives one to each rank"),
    Flag("--gpu_memory", float, None, "cap on a process's GPU memory, in GB"),
    Flag("--j", int, 1, "threads that compute on the CPU"),
    Flag("--max_io_threads", int, -1, "cap on the threads that read and write; 0 or less is none"),
    Flag("--timing", bool, help="print the time of each stage, and write it as JSON and as a trace"),
    Flag("--use_own", bool),
    Flag("--early_binning", bool),
    Flag("--use_motioncor2", bool),
    Flag("--motioncor2_exe", str),
    Flag("--other_motioncor2_args", str),
    Flag("--archive", str),
)


def main(words: list[str]) -> int:
    is_leader = detect_launch().rank == 0
    job = job_settings(parse("motioncorr", SUMMARY, FLAGS, words or ["--help"]))
    if is_leader and max(job.correction.patches) > 1 and not job.correction.wants_local_motion:
        warn("local motion needs --patch_x and --patch_y of 3 or more; only whole frames are aligned")

    from relion_mc.device.heap import keep_small_blocks
    from relion_mc.device.select import preload

    keep_small_blocks()
    preload(job.device)  # CUDA starts on a thread of its own while the rest is imported.

    from relion_mc.job.run import run_job
    from relion_mc.job.scheduling.follower import LeaderFailed

    try:
        return Status.ABORTED if run_job(job).stopped_by else Status.SUCCESS
    except LeaderFailed:
        return Status.FAILURE


def job_settings(flags: SimpleNamespace) -> JobSettings:
    """The job that the parsed flags ask for."""
    _check_combinations(flags)
    return JobSettings(
        inputs=tuple(flags.i or flags.in_movies),
        output_dir=flags.o,
        pixel_size_angstrom=_positive(flags.angpix),
        voltage_kv=_positive(flags.voltage),
        correction=_correction_settings(flags),
        first_frame=max(flags.first_frame_sum, 1),
        last_frame=flags.last_frame_sum if flags.last_frame_sum > 0 else None,
        pre_exposure_e_per_a2=flags.preexposure,
        early_motion_cutoff_e_per_a2=flags.dose_motionstats_cutoff,
        gain_path=flags.gainref,
        gain_rot=flags.gain_rot,
        gain_flip=flags.gain_flip,
        defect_path=flags.defect_file,
        eer_grouping=flags.eer_grouping,
        eer_upsampling=flags.eer_upsampling,
        only_unfinished=flags.only_do_unfinished,
        at_most=flags.do_at_most if flags.do_at_most >= 0 else None,
        strict=flags.strict,
        watch=flags.watch or flags.watch_timeout is not None,
        watch_timeout_s=flags.watch_timeout,
        watch_settle_s=flags.watch_settle,
        device=flags.device or os.environ.get(DEVICE_VARIABLE, "").lower() or "auto",  # type: ignore[arg-type]
        gpus=flags.gpu,
        gpu_memory_gb=flags.gpu_memory,
        threads=flags.j,
        max_io_threads=max(flags.max_io_threads, 0),
        movie_pages=not flags.skip_logfile,
        timing=flags.timing,
        pipeline_control=flags.pipeline_control,
        declare_outputs=bool(flags.in_movies),
    )


def _check_combinations(flags: SimpleNamespace) -> None:
    if flags.use_motioncor2:
        raise InputError(
            "--use_motioncor2: relion_mc does not run MotionCor2. Leave the flag out (in the GUI, choose "
            "RELION's own implementation), or run RELION's relion_run_motioncorr."
        )
    if bool(flags.i) == bool(flags.in_movies):
        raise InputError("expected the movies either as --i or as --in_movies")
    if flags.float16 and flags.grouping_for_ps <= 0:
        raise InputError("--float16 needs --grouping_for_ps, because CTFFIND cannot read 16-bit floats")


def _correction_settings(flags: SimpleNamespace) -> Settings:
    return Settings(
        pixel_size_angstrom=1.0,
        dose_per_frame_e_per_a2=flags.dose_per_frame,
        patches=(flags.patch_x, flags.patch_y),
        local_model=flags.local_model,
        bfactor_a2=flags.bfactor,
        group_frames=flags.group_frames,
        interpolate_shifts=flags.interpolate_shifts,
        max_iterations=flags.max_iter,
        ccf_downsample=max(flags.ccf_downsample, 0.0),
        repair_defects=not flags.skip_defect,
        bin_factor=flags.bin_factor,
        early_binning=not flags.no_early_binning,
        dose_weighting=flags.dose_weighting,
        keep_unweighted=flags.save_noDW and flags.dose_weighting,
        even_odd=flags.even_odd_split,
        float16=flags.float16,
        spectrum_group_frames=max(flags.grouping_for_ps, 0),
        spectrum_size=flags.ps_size,
    )


def _positive(value: float | None) -> float | None:
    """RELION's default of -1 stands for a value that is not given."""
    return value if value is not None and value > 0 else None
