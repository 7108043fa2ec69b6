from pathlib import Path

from setuptools import find_packages, setup

# Qwen's processors need torchvision, and SmolVLM's num2words.
LOCAL = ["torch>=2.9", "torchvision>=0.24", "transformers>=5", "num2words"]

setup(
    name="drivebench-pipeline",
    version="0.1.0",
    description="Causal driving benchmarks: built from raw logs, evaluated incrementally in Dagster",
    long_description=Path(__file__).with_name("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    python_requires=">=3.11,<3.13",  # The extra `nuscenes` needs NumPy 1, which has no wheels for 3.13.
    packages=find_packages(include=["drivebench_pipeline", "drivebench_pipeline.*"]),
    package_data={
        "drivebench_pipeline": [
            "py.typed",
            "**/*.md",
            "**/*.yaml",
            "**/*.html",
            "**/*.css",
            "**/*.js",
            "**/*.svg",
        ]
    },
    install_requires=[
        "alembic>=1.13",
        "anthropic>=2.25",
        "boto3>=1.45",
        "charset-normalizer>=3.4",
        "dagster>=1.13.27,<1.14",
        "dagster-webserver>=1.13.27,<1.14",
        "duckdb>=2.0",
        "filelock>=3.13",
        "httpx2>=2",
        "huggingface-hub>=1.0",
        "jinja2>=3.1",
        "matplotlib>=3.10",
        "numpy>=1.26",
        "openai[aiohttp]>=3.76",
        "opencv-python-headless>=4.5",
        "openpyxl>=3.1",
        "orjson>=3.10",
        "pandas>=2.2",
        "pillow>=11",
        "pyarrow>=20,<26",  # Later releases install beside NumPy 1, then refuse to import.
        "pybase64>=1.4",
        "pydantic>=2.10",
        "pyproj>=3.6",
        "pyyaml>=6",
        "rich>=13",
        "scikit-learn>=1.5",
        "scipy>=1.13",
        "shapely>=2.0",
        "sqlalchemy>=2",
        "starlette>=0.40",
        "typer>=0.15",
        "urllib3>=2.2",
        "uvicorn>=0.30",
        "zlib-ng>=0.5",
    ],
    extras_require={
        "nuscenes": ["nuscenes-devkit>=1.2"],  # It holds NumPy below 2.
        "local": LOCAL,
        "adapt": [*LOCAL, "accelerate>=1.0", "safetensors>=0.5"],
        "highway": ["highway-env>=1.12"],
        "cluster": [
            "celery>=5.6",  # For --disable-prefetch.
            "dagster-celery[redis]>=0.29.27",
            "dagster-postgres>=0.29.27",
            "sqlalchemy<2.1",  # With 2.1, a postgresql:// URL looks for a driver that dagster-postgres lacks.
        ],
        "dev": [
            "build",
            "fastapi",  # For `transformers serve`.
            "hypothesis",
            "mypy",
            "playwright",
            "pytest",
            "pytest-xdist",
            "ruff",
            "setuptools>=70.1",
            "types-openpyxl",
            "types-PyYAML",
        ],
    },
    entry_points={"console_scripts": ["drivebench = drivebench_pipeline.cli.main:main"]},
)
