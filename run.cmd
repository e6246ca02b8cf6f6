@echo off
rem Installs what is missing, then starts the bot. "run test" runs the tests; "run ARGS" is "qunyou ARGS".
setlocal
if not defined PYTHON (where /q py && (set "PYTHON=py -3") || (set "PYTHON=python"))
%PYTHON% "%~dp0lib\launcher.py" %*
exit /b %errorlevel%
