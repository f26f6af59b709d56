package main

import (
	"context"

	"sagent/e2e/lab"
)

func testDist(ctx context.Context, l *lab.Lab) error {
	if err := l.SetUp(ctx); err != nil {
		return err
	}
	if err := l.SetUpDist(ctx); err != nil {
		return err
	}
	return goTest(ctx, "-tags=e2e,dist", "-run=^TestDist", "-count=1", "-parallel=3", "-timeout=25m", "./e2e")
}
