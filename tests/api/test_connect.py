from support.processes import run_shell


def test_database_precedence_and_password_redaction(tmp_path):
    def get_database_line(arguments="", **variables):
        process = run_shell(f"pgoptics runs {arguments}", PGOPTICS_HOME=str(tmp_path / "home"), **variables)
        assert process.returncode == 1
        assert "s3cret" not in process.stdout + process.stderr
        return process.stderr.splitlines()[0]

    def build_absent_dsn(name):
        return f"postgresql://me:s3cret@/db?host={tmp_path}/{name}"

    variables = {"PGHOST": f"{tmp_path}/third", "PGPASSWORD": "s3cret"}
    first_dsn, second_dsn = build_absent_dsn("first"), build_absent_dsn("second")
    assert "/first" in get_database_line(f"--dsn '{first_dsn}'", PGOPTICS_DSN=second_dsn, **variables)
    assert "/second" in get_database_line(PGOPTICS_DSN=second_dsn, **variables)
    assert "/third" in get_database_line(**variables)
    assert not (tmp_path / "home").exists()
