AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: oncue, a trigger engine that turns webhooks, schedules and API calls into ordered, durable runs

# Build the functions first, adding --arm64 for Architecture=arm64:
#   cargo lambda build --release -p oncue-intake -p oncue-api -p oncue-cron -p oncue-worker -p oncue-shell-function
#
# The command line, not this template, writes the stack's SecureString parameters:
#   /oncue/<stack>/admin-token
#   /oncue/<stack>/projects/<project>/<NAME>

Parameters:
  Architecture:
    Description: The architecture that the functions were built for.
    Type: String
    AllowedValues: [x86_64, arm64]
    Default: x86_64
  MaxConcurrentRuns:
    Description: The most runs that one worker executes at once.
    Type: Number
    MinValue: 1
    MaxValue: 10
    Default: 10
  MaxWorkers:
    Description: The most workers that run at once. They count against the account's Lambda concurrency.
    Type: Number
    MinValue: 2
    MaxValue: 1000
    Default: 50
  WorkerMemory:
    Description: A worker's memory in MB, which its runs share. Lambda gives CPU in proportion.
    Type: Number
    MinValue: 512
    MaxValue: 10240
    Default: 1024
  AssumableRoles:
    Description: The ARNs of the roles that aws connections may use, with commas between them.
    Type: String
    Default: ""
  BedrockModels:
    Description: The ARNs of the Bedrock models and inference profiles that agents may use, with commas between them.
    Type: String
    Default: ""
  VpcSubnetIds:
    Description: Subnets for the workers, with commas between them. They need a way to AWS's services.
    Type: String
    Default: ""
  VpcSecurityGroupIds:
    Description: Security groups for the workers, with commas between them.
    Type: String
    Default: ""
  ShellMemory:
    Description: The memory of the shell function, in MB.
    Type: Number
    MinValue: 128
    Default: 1536
  ShellLayers:
    Description: The ARNs of layers that add programs for shell tasks, with commas between them.
    Type: String
    Default: ""
  LogRetentionDays:
    Description: How long CloudWatch keeps the functions' logs.
    Type: Number
    AllowedValues: [1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731, 1096, 1827, 2192, 2557, 2922, 3288, 3653]
    Default: 30
  Monitoring:
    Description: Whether the stack has CloudWatch metrics of its own, alarms and a dashboard.
    Type: String
    AllowedValues: ["true", "false"]
    Default: "true"
  AlarmTopicArn:
    Description: The SNS topic that is told when an alarm goes off and when it clears.
    Type: String
    AllowedPattern: ^(arn:[a-z-]+:sns:.+)?$
    ConstraintDescription: must be the ARN of an SNS topic
    Default: ""
  ExistingTable:
    Description: The name of a table to use in place of the stack's own, such as a restored one or a deleted stack's.
    Type: String
    AllowedPattern: ^[A-Za-z0-9_.-]*$
    ConstraintDescription: must be a table's name, not its ARN
    Default: ""
  ExistingBucket:
    Description: The name of a bucket to use in place of the stack's own. It must hold the files of the table's runs.
    Type: String
    AllowedPattern: ^[a-z0-9.-]*$
    ConstraintDescription: must be a bucket's name, not its ARN
    Default: ""

Rules:
  VpcIsWhole:
    RuleCondition: !Not [!Equals [!Ref VpcSubnetIds, ""]]
    Assertions:
      - Assert: !Not [!Equals [!Ref VpcSecurityGroupIds, ""]]
        AssertDescription: VpcSubnetIds needs VpcSecurityGroupIds.

Conditions:
  AssumesRoles: !Not [!Equals [!Ref AssumableRoles, ""]]
  UsesBedrock: !Not [!Equals [!Ref BedrockModels, ""]]
  InVpc: !And
    - !Not [!Equals [!Ref VpcSubnetIds, ""]]
    - !Not [!Equals [!Ref VpcSecurityGroupIds, ""]]
  HasShellLayers: !Not [!Equals [!Ref ShellLayers, ""]]
  Monitors: !Equals [!Ref Monitoring, "true"]
  HasAlarmTopic: !Not [!Equals [!Ref AlarmTopicArn, ""]]
  MakesTable: !Equals [!Ref ExistingTable, ""]
  MakesBucket: !Equals [!Ref ExistingBucket, ""]

Globals:
  Function:
    Runtime: provided.al2023
    Handler: bootstrap
    Architectures:
      - !Ref Architecture
    LoggingConfig:
      LogFormat: JSON
      ApplicationLogLevel: INFO
      # Drops the start and report records of successful invocations, which are billed like any log line.
      SystemLogLevel: WARN
    Environment:
      Variables:
        ONCUE_STACK: !Ref AWS::StackName
        ONCUE_TABLE: !If [MakesTable, !Ref Table, !Ref ExistingTable]
        ONCUE_BUCKET: !If [MakesBucket, !Ref Bucket, !Ref ExistingBucket]
        ONCUE_QUEUE_URL: !Ref Queue
        ONCUE_URL: !GetAtt HttpApi.ApiEndpoint
        ONCUE_METRICS: !Ref Monitoring

Resources:
  # Storage

  Table:
    Type: AWS::DynamoDB::Table
    Condition: MakesTable
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - { AttributeName: pk, AttributeType: S }
        - { AttributeName: sk, AttributeType: S }
        - { AttributeName: dp, AttributeType: S }
        - { AttributeName: d, AttributeType: "N" }
        - { AttributeName: lp, AttributeType: S }
        - { AttributeName: ls, AttributeType: S }
      KeySchema:
        - { AttributeName: pk, KeyType: HASH }
        - { AttributeName: sk, KeyType: RANGE }
      GlobalSecondaryIndexes:
        # What the sweep must look at, by shard and due time.
        - IndexName: due
          KeySchema:
            - { AttributeName: dp, KeyType: HASH }
            - { AttributeName: d, KeyType: RANGE }
          Projection:
            ProjectionType: KEYS_ONLY
        # Listings, with a summary of each item.
        - IndexName: list
          KeySchema:
            - { AttributeName: lp, KeyType: HASH }
            - { AttributeName: ls, KeyType: RANGE }
          Projection:
            ProjectionType: INCLUDE
            NonKeyAttributes: [lb]
      TimeToLiveSpecification:
        AttributeName: x
        Enabled: true
      PointInTimeRecoverySpecification:
        PointInTimeRecoveryEnabled: true

  # Holds revisions/, runs/ and workspaces/.
  Bucket:
    Type: AWS::S3::Bucket
    Condition: MakesBucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BucketEncryption:
        ServerSideEncryptionConfiguration:
          - ServerSideEncryptionByDefault:
              SSEAlgorithm: AES256
      # A restored table refers to files that have been deleted since, so they stay as long as its backups.
      VersioningConfiguration:
        Status: Enabled
      LifecycleConfiguration:
        Rules:
          - Status: Enabled
            ExpiredObjectDeleteMarker: true
            NoncurrentVersionExpiration:
              NoncurrentDays: 35
          # What a worker that died in a shell task has left.
          - Prefix: shell/
            Status: Enabled
            ExpirationInDays: 1
            NoncurrentVersionExpiration:
              NoncurrentDays: 1
      OwnershipControls:
        Rules:
          - ObjectOwnership: BucketOwnerEnforced
      PublicAccessBlockConfiguration:
        BlockPublicAcls: true
        BlockPublicPolicy: true
        IgnorePublicAcls: true
        RestrictPublicBuckets: true

  BucketPolicy:
    Type: AWS::S3::BucketPolicy
    Condition: MakesBucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Bucket: !Ref Bucket
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: TlsOnly
            Effect: Deny
            Principal: "*"
            Action: s3:*
            Resource:
              - !GetAtt Bucket.Arn
              - !Sub ${Bucket.Arn}/*
            Condition:
              Bool:
                aws:SecureTransport: "false"

  # The storage in use, for the roles. Parameters, since a template has no other way to name a choice once.
  TableArn:
    Type: AWS::SSM::Parameter
    Properties:
      Name: !Sub /oncue/${AWS::StackName}/table-arn
      Type: String
      Value: !If
        - MakesTable
        - !GetAtt Table.Arn
        - !Sub arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${ExistingTable}

  BucketArn:
    Type: AWS::SSM::Parameter
    Properties:
      Name: !Sub /oncue/${AWS::StackName}/bucket-arn
      Type: String
      Value: !If [MakesBucket, !GetAtt Bucket.Arn, !Sub "arn:${AWS::Partition}:s3:::${ExistingBucket}"]

  Queue:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: true
      # Six times the worker's timeout, as AWS advises. Recovery rests on the sweep, not on redelivery.
      VisibilityTimeout: 5400
      RedrivePolicy:
        deadLetterTargetArn: !GetAtt DeadLetterQueue.Arn
        maxReceiveCount: 5

  DeadLetterQueue:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: true
      MessageRetentionPeriod: 1209600

  # Where the command line finds the stack.
  StackParameter:
    Type: AWS::SSM::Parameter
    Properties:
      Name: !Sub /oncue/${AWS::StackName}/stack
      Description: The resources of an oncue stack
      Type: String
      Value: !Sub
        - >-
          {"table":"${TableName}",
          "bucket":"${BucketName}",
          "queueUrl":"${Queue}",
          "url":"${HttpApi.ApiEndpoint}",
          "cronArn":"${CronFunction.Arn}"}
        - TableName: !If [MakesTable, !Ref Table, !Ref ExistingTable]
          BucketName: !If [MakesBucket, !Ref Bucket, !Ref ExistingBucket]

  # HTTP API: webhooks go to intake, everything else to api.

  HttpApi:
    Type: AWS::ApiGatewayV2::Api
    Properties:
      Name: !Ref AWS::StackName
      ProtocolType: HTTP

  HttpStage:
    Type: AWS::ApiGatewayV2::Stage
    Properties:
      ApiId: !Ref HttpApi
      StageName: $default
      AutoDeploy: true

  IntakeIntegration:
    Type: AWS::ApiGatewayV2::Integration
    Properties:
      ApiId: !Ref HttpApi
      IntegrationType: AWS_PROXY
      IntegrationUri: !GetAtt IntakeFunction.Arn
      PayloadFormatVersion: "2.0"

  ApiIntegration:
    Type: AWS::ApiGatewayV2::Integration
    Properties:
      ApiId: !Ref HttpApi
      IntegrationType: AWS_PROXY
      IntegrationUri: !GetAtt ApiFunction.Arn
      PayloadFormatVersion: "2.0"

  EventsRoute:
    Type: AWS::ApiGatewayV2::Route
    Properties:
      ApiId: !Ref HttpApi
      RouteKey: ANY /events/{proxy+}
      Target: !Sub integrations/${IntakeIntegration}

  HooksRoute:
    Type: AWS::ApiGatewayV2::Route
    Properties:
      ApiId: !Ref HttpApi
      RouteKey: ANY /hooks/{proxy+}
      Target: !Sub integrations/${IntakeIntegration}

  WebhooksRoute:
    Type: AWS::ApiGatewayV2::Route
    Properties:
      ApiId: !Ref HttpApi
      RouteKey: ANY /webhooks/{proxy+}
      Target: !Sub integrations/${IntakeIntegration}

  ProjectEventsRoute:
    Type: AWS::ApiGatewayV2::Route
    Properties:
      ApiId: !Ref HttpApi
      RouteKey: ANY /projects/{project}/events/{proxy+}
      Target: !Sub integrations/${IntakeIntegration}

  ProjectHooksRoute:
    Type: AWS::ApiGatewayV2::Route
    Properties:
      ApiId: !Ref HttpApi
      RouteKey: ANY /projects/{project}/hooks/{proxy+}
      Target: !Sub integrations/${IntakeIntegration}

  ProjectWebhooksRoute:
    Type: AWS::ApiGatewayV2::Route
    Properties:
      ApiId: !Ref HttpApi
      RouteKey: ANY /projects/{project}/webhooks/{proxy+}
      Target: !Sub integrations/${IntakeIntegration}

  DefaultRoute:
    Type: AWS::ApiGatewayV2::Route
    Properties:
      ApiId: !Ref HttpApi
      RouteKey: $default
      Target: !Sub integrations/${ApiIntegration}

  # WebSocket API: everything goes to api, whose reply to a message is the answer.

  SocketApi:
    Type: AWS::ApiGatewayV2::Api
    Properties:
      Name: !Sub ${AWS::StackName}-socket
      ProtocolType: WEBSOCKET
      # Required, though no type has a route of its own.
      RouteSelectionExpression: $request.body.type

  SocketStage:
    Type: AWS::ApiGatewayV2::Stage
    # So that its first deployment is of the whole API.
    DependsOn: [SocketConnectRoute, SocketDisconnectRoute, SocketMessageResponse]
    Properties:
      ApiId: !Ref SocketApi
      StageName: ws
      AutoDeploy: true

  SocketIntegration:
    Type: AWS::ApiGatewayV2::Integration
    Properties:
      ApiId: !Ref SocketApi
      IntegrationType: AWS_PROXY
      IntegrationUri: !Sub arn:${AWS::Partition}:apigateway:${AWS::Region}:lambda:path/2015-03-31/functions/${ApiFunction.Arn}/invocations

  SocketConnectRoute:
    Type: AWS::ApiGatewayV2::Route
    Properties:
      ApiId: !Ref SocketApi
      RouteKey: $connect
      Target: !Sub integrations/${SocketIntegration}

  SocketDisconnectRoute:
    Type: AWS::ApiGatewayV2::Route
    Properties:
      ApiId: !Ref SocketApi
      RouteKey: $disconnect
      Target: !Sub integrations/${SocketIntegration}

  SocketMessageRoute:
    Type: AWS::ApiGatewayV2::Route
    Properties:
      ApiId: !Ref SocketApi
      RouteKey: $default
      RouteResponseSelectionExpression: $default
      Target: !Sub integrations/${SocketIntegration}

  # Without it, API Gateway drops the function's reply.
  SocketMessageResponse:
    Type: AWS::ApiGatewayV2::RouteResponse
    Properties:
      ApiId: !Ref SocketApi
      RouteId: !Ref SocketMessageRoute
      RouteResponseKey: $default

  # Intake function

  IntakeFunction:
    Type: AWS::Serverless::Function
    Properties:
      Description: Verifies webhooks and records their runs
      CodeUri: target/lambda/oncue-intake/
      MemorySize: 128
      Timeout: 29
      Role: !GetAtt IntakeRole.Arn
      LoggingConfig:
        LogGroup: !Ref IntakeLogs

  IntakeLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /oncue/${AWS::StackName}/intake
      RetentionInDays: !Ref LogRetentionDays

  IntakeRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: { Service: lambda.amazonaws.com }
            Action: sts:AssumeRole
      Policies:
        - PolicyName: intake
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt IntakeLogs.Arn
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:PutItem, dynamodb:DeleteItem, dynamodb:Query]
                Resource: !GetAtt TableArn.Value
              - Effect: Allow
                Action: sqs:SendMessage
                Resource: !GetAtt Queue.Arn
              - Effect: Allow
                Action: s3:GetObject
                Resource:
                  - !Sub ${BucketArn.Value}/contents/*
                  - !Sub ${BucketArn.Value}/revisions/*
                  - !Sub ${BucketArn.Value}/runs/*
              - Effect: Allow
                Action: s3:PutObject
                Resource:
                  - !Sub ${BucketArn.Value}/runs/*
                  - !Sub ${BucketArn.Value}/signals/*
              # Without it, S3 answers 403 in place of 404 for a missing key.
              - Effect: Allow
                Action: s3:ListBucket
                Resource: !GetAtt BucketArn.Value
              - Effect: Allow
                Action: ssm:GetParameter
                Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/oncue/${AWS::StackName}/projects/*

  IntakePermission:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: !Ref IntakeFunction
      Action: lambda:InvokeFunction
      Principal: apigateway.amazonaws.com
      SourceArn: !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApi}/*

  # API function

  ApiFunction:
    Type: AWS::Serverless::Function
    Properties:
      Description: Starts, lists and controls runs for authenticated callers
      CodeUri: target/lambda/oncue-api/
      # An MCP call of 4 MiB takes about 200 MB.
      MemorySize: 512
      Timeout: 29
      Role: !GetAtt ApiRole.Arn
      LoggingConfig:
        LogGroup: !Ref ApiLogs

  ApiLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /oncue/${AWS::StackName}/api
      RetentionInDays: !Ref LogRetentionDays

  ApiRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: { Service: lambda.amazonaws.com }
            Action: sts:AssumeRole
      Policies:
        - PolicyName: api
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt ApiLogs.Arn
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:PutItem, dynamodb:DeleteItem, dynamodb:BatchGetItem]
                Resource: !GetAtt TableArn.Value
              - Effect: Allow
                Action: dynamodb:Query
                Resource:
                  - !GetAtt TableArn.Value
                  - !Sub ${TableArn.Value}/index/*
              - Effect: Allow
                Action: sqs:SendMessage
                Resource: !GetAtt Queue.Arn
              - Effect: Allow
                Action: s3:GetObject
                Resource:
                  - !Sub ${BucketArn.Value}/contents/*
                  - !Sub ${BucketArn.Value}/revisions/*
                  - !Sub ${BucketArn.Value}/runs/*
              - Effect: Allow
                Action: s3:PutObject
                Resource: !Sub ${BucketArn.Value}/runs/*
              # Without it, S3 answers 403 in place of 404 for a missing key.
              - Effect: Allow
                Action: s3:ListBucket
                Resource: !GetAtt BucketArn.Value
              - Effect: Allow
                Action: ssm:GetParameter
                Resource:
                  - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/oncue/${AWS::StackName}/projects/*
                  - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/oncue/${AWS::StackName}/admin-token

  ApiPermission:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: !Ref ApiFunction
      Action: lambda:InvokeFunction
      Principal: apigateway.amazonaws.com
      SourceArn: !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApi}/*

  SocketPermission:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: !Ref ApiFunction
      Action: lambda:InvokeFunction
      Principal: apigateway.amazonaws.com
      SourceArn: !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${SocketApi}/*

  # Cron function

  CronFunction:
    Type: AWS::Serverless::Function
    Properties:
      Description: Fires schedules and sweeps up overdue work
      CodeUri: target/lambda/oncue-cron/
      MemorySize: 256
      Timeout: 300
      Role: !GetAtt CronRole.Arn
      LoggingConfig:
        LogGroup: !Ref CronLogs

  CronLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /oncue/${AWS::StackName}/cron
      RetentionInDays: !Ref LogRetentionDays

  CronRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: { Service: lambda.amazonaws.com }
            Action: sts:AssumeRole
      Policies:
        - PolicyName: cron
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt CronLogs.Arn
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:PutItem, dynamodb:DeleteItem, dynamodb:BatchGetItem]
                Resource: !GetAtt TableArn.Value
              - Effect: Allow
                Action: dynamodb:Query
                Resource:
                  - !GetAtt TableArn.Value
                  - !Sub ${TableArn.Value}/index/*
              - Effect: Allow
                Action: sqs:SendMessage
                Resource: !GetAtt Queue.Arn
              - Effect: Allow
                Action: s3:GetObject
                Resource:
                  - !Sub ${BucketArn.Value}/contents/*
                  - !Sub ${BucketArn.Value}/revisions/*
                  - !Sub ${BucketArn.Value}/runs/*
                  - !Sub ${BucketArn.Value}/workspaces/*
              - Effect: Allow
                Action: [s3:PutObject, s3:DeleteObject]
                Resource: !Sub ${BucketArn.Value}/runs/*
              - Effect: Allow
                Action: s3:DeleteObject
                Resource:
                  - !Sub ${BucketArn.Value}/contents/*
                  - !Sub ${BucketArn.Value}/revisions/*
                  - !Sub ${BucketArn.Value}/shell/*
                  - !Sub ${BucketArn.Value}/signals/*
                  - !Sub ${BucketArn.Value}/workspaces/*
              # To mask them in what hooks and the event bus are told.
              - Effect: Allow
                Action: ssm:GetParameter
                Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/oncue/${AWS::StackName}/projects/*
              # Not limited to a prefix, since S3 also asks for it before it answers 404 for a missing key.
              - Effect: Allow
                Action: s3:ListBucket
                Resource: !GetAtt BucketArn.Value
              - Effect: Allow
                Action: events:DescribeRule
                Resource: !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:rule/*
              - Effect: Allow
                Action: events:PutEvents
                Resource: !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:event-bus/default
              # It reads nothing of the account, and takes no resource.
              - Effect: Allow
                Action: events:TestEventPattern
                Resource: "*"

  # Covers the sweep, the rules that `oncue apply` makes, and operators' own rules.
  CronPermission:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: !Ref CronFunction
      Action: lambda:InvokeFunction
      Principal: events.amazonaws.com
      SourceArn: !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:rule/*

  SweepRule:
    Type: AWS::Events::Rule
    Properties:
      Description: Wakes oncue every minute to recover overdue work
      ScheduleExpression: rate(1 minute)
      Targets:
        - Id: cron
          Arn: !GetAtt CronFunction.Arn
          Input: '{"sweep":true}'

  # Worker function

  WorkerFunction:
    Type: AWS::Serverless::Function
    Properties:
      Description: Executes runs
      CodeUri: target/lambda/oncue-worker/
      MemorySize: !Ref WorkerMemory
      Timeout: 900
      Role: !GetAtt WorkerRole.Arn
      LoggingConfig:
        LogGroup: !Ref WorkerLogs
      # A worker queues the next run of a line, so an honest chain passes Lambda's limit of 16 hops.
      RecursiveLoop: Allow
      Environment:
        Variables:
          ONCUE_MAX_CONCURRENT_RUNS: !Ref MaxConcurrentRuns
          ONCUE_MAX_WORKERS: !Ref MaxWorkers
          ONCUE_CRON_ARN: !GetAtt CronFunction.Arn
          ONCUE_SHELL_FUNCTION: !Ref ShellFunction
      VpcConfig: !If
        - InVpc
        - SubnetIds: !Split [",", !Ref VpcSubnetIds]
          SecurityGroupIds: !Split [",", !Ref VpcSecurityGroupIds]
        - !Ref AWS::NoValue

  WorkerLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /oncue/${AWS::StackName}/worker
      RetentionInDays: !Ref LogRetentionDays

  WorkerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: { Service: lambda.amazonaws.com }
            Action: sts:AssumeRole
      ManagedPolicyArns: !If
        - InVpc
        - [!Sub "arn:${AWS::Partition}:iam::aws:policy/service-role/AWSLambdaENIManagementAccess"]
        - !Ref AWS::NoValue
      Policies:
        - PolicyName: worker
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt WorkerLogs.Arn
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:PutItem, dynamodb:DeleteItem, dynamodb:BatchGetItem]
                Resource: !GetAtt TableArn.Value
              - Effect: Allow
                Action: dynamodb:Query
                Resource:
                  - !GetAtt TableArn.Value
                  - !Sub ${TableArn.Value}/index/*
              - Effect: Allow
                Action: [sqs:SendMessage, sqs:ReceiveMessage, sqs:DeleteMessage, sqs:GetQueueAttributes]
                Resource: !GetAtt Queue.Arn
              - Effect: Allow
                Action: [s3:GetObject, s3:PutObject, s3:DeleteObject]
                Resource: !Sub ${BucketArn.Value}/*
              - Effect: Allow
                Action: s3:ListBucket
                Resource: !GetAtt BucketArn.Value
              - Effect: Allow
                Action: ssm:GetParameter
                Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/oncue/${AWS::StackName}/projects/*
              # For a rollback, a project's deletion and schedules that are defined at run time.
              - Effect: Allow
                Action:
                  - events:DescribeRule
                  - events:PutRule
                  - events:DeleteRule
                  - events:ListTargetsByRule
                  - events:PutTargets
                  - events:RemoveTargets
                Resource: !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:rule/oncue-????????-*
              - Effect: Allow
                Action: events:ListRules
                Resource: "*"
              - Effect: Allow
                Action: events:PutEvents
                Resource: !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:event-bus/default
              - Effect: Allow
                Action: lambda:InvokeFunction
                Resource: !GetAtt ShellFunction.Arn
              - !If
                - UsesBedrock
                - Effect: Allow
                  Action: bedrock:InvokeModel
                  Resource: !Split [",", !Ref BedrockModels]
                - !Ref AWS::NoValue
              - !If
                - AssumesRoles
                - Effect: Allow
                  Action: sts:AssumeRole
                  Resource: !Split [",", !Ref AssumableRoles]
                - !Ref AWS::NoValue

  WorkerMapping:
    Type: AWS::Lambda::EventSourceMapping
    Properties:
      FunctionName: !Ref WorkerFunction
      EventSourceArn: !GetAtt Queue.Arn
      BatchSize: 10
      MaximumBatchingWindowInSeconds: 0
      FunctionResponseTypes: [ReportBatchItemFailures]
      ScalingConfig:
        MaximumConcurrency: !Ref MaxWorkers

  # Shell function. A command can read its credentials, so they open nothing but its own log.

  ShellFunction:
    Type: AWS::Serverless::Function
    Properties:
      Description: Runs shell tasks, without rights
      CodeUri: target/lambda/oncue-shell-function/
      MemorySize: !Ref ShellMemory
      EphemeralStorage:
        Size: 2048
      Timeout: 900
      Role: !GetAtt ShellRole.Arn
      RecursiveLoop: Allow
      Layers: !If [HasShellLayers, !Split [",", !Ref ShellLayers], !Ref AWS::NoValue]
      LoggingConfig:
        LogGroup: !Ref ShellLogs

  ShellLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /oncue/${AWS::StackName}/shell
      RetentionInDays: !Ref LogRetentionDays

  ShellRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: { Service: lambda.amazonaws.com }
            Action: sts:AssumeRole
      Policies:
        - PolicyName: shell
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt ShellLogs.Arn
              # Also where a resource's own policy admits the whole account.
              - Effect: Deny
                NotAction: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: "*"

  # Monitoring. The functions write the metrics of the oncue namespace as lines of their logs.

  FailedRunsAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: Monitors
    Properties:
      AlarmName: !Sub ${AWS::StackName}-failed-runs
      AlarmDescription: A run failed. `oncue runs --status failed` lists them.
      Namespace: oncue
      MetricName: Runs
      Dimensions:
        - { Name: Stack, Value: !Ref "AWS::StackName" }
        - { Name: Status, Value: failed }
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]

  RefusalsAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: Monitors
    Properties:
      AlarmName: !Sub ${AWS::StackName}-refusals
      AlarmDescription: Webhooks are refusing deliveries. `oncue refusals` says why.
      Namespace: oncue
      MetricName: Refusals
      Dimensions:
        - { Name: Stack, Value: !Ref "AWS::StackName" }
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 5
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]

  BacklogAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: Monitors
    Properties:
      AlarmName: !Sub ${AWS::StackName}-backlog
      AlarmDescription: Runs have been waiting five minutes or more to start. Look at MaxWorkers and at throttles.
      Namespace: oncue
      MetricName: QueuedSeconds
      Dimensions:
        - { Name: Stack, Value: !Ref "AWS::StackName" }
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 2
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 300
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]

  DeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: Monitors
    Properties:
      AlarmName: !Sub ${AWS::StackName}-dead-letters
      AlarmDescription: Workers failed five times on a message. The worker's log says why; purge the queue to clear this.
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions:
        - { Name: QueueName, Value: !GetAtt DeadLetterQueue.QueueName }
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]

  # Watches intake and api from outside, since Lambda's Errors counts neither a 503 nor a throttle.
  HttpErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: Monitors
    Properties:
      AlarmName: !Sub ${AWS::StackName}-http-errors
      AlarmDescription: Requests are being answered with 5xx. Look at the logs of intake and api, and at throttles.
      Namespace: AWS/ApiGateway
      MetricName: 5xx
      Dimensions:
        - { Name: ApiId, Value: !Ref HttpApi }
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]

  WorkerErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: Monitors
    Properties:
      AlarmName: !Sub ${AWS::StackName}-worker-errors
      AlarmDescription: A worker crashed, timed out or ran out of memory. The sweep recovers its runs.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions:
        - { Name: FunctionName, Value: !Ref WorkerFunction }
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]

  CronErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: Monitors
    Properties:
      AlarmName: !Sub ${AWS::StackName}-cron-errors
      AlarmDescription: The cron function failed to sweep or to fire a schedule. Its log says why.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions:
        - { Name: FunctionName, Value: !Ref CronFunction }
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]

  # Watches the rule, since schedules also invoke the function.
  SweepStoppedAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: Monitors
    Properties:
      AlarmName: !Sub ${AWS::StackName}-sweep-stopped
      AlarmDescription: The sweep is not being woken, so nothing recovers overdue work. Check that its rule is enabled.
      Namespace: AWS/Events
      MetricName: Invocations
      Dimensions:
        - { Name: RuleName, Value: !Ref SweepRule }
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 2
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      TreatMissingData: breaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]

  Dashboard:
    Type: AWS::CloudWatch::Dashboard
    Condition: Monitors
    Properties:
      # Dashboards of all regions share one list of names.
      DashboardName: !Sub ${AWS::StackName}-${AWS::Region}
      DashboardBody: !Sub |
        {"widgets": [
          {"type": "alarm", "width": 24, "height": 3, "properties": {"title": "Alarms", "alarms": [
            "${FailedRunsAlarm.Arn}", "${RefusalsAlarm.Arn}", "${BacklogAlarm.Arn}", "${DeadLettersAlarm.Arn}",
            "${HttpErrorsAlarm.Arn}", "${WorkerErrorsAlarm.Arn}", "${CronErrorsAlarm.Arn}", "${SweepStoppedAlarm.Arn}"]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Runs ended", "region": "${AWS::Region}", "stat": "Sum", "period": 300, "metrics": [
              ["oncue", "Runs", "Stack", "${AWS::StackName}", "Status", "completed"],
              ["oncue", "Runs", "Stack", "${AWS::StackName}", "Status", "failed"],
              ["oncue", "Runs", "Stack", "${AWS::StackName}", "Status", "cancelled"],
              ["oncue", "Runs", "Stack", "${AWS::StackName}", "Status", "skipped"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Longest wait to start, in seconds", "region": "${AWS::Region}", "stat": "Maximum", "period": 300, "metrics": [
              ["oncue", "QueuedSeconds", "Stack", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Requests and refusals", "region": "${AWS::Region}", "stat": "Sum", "period": 300, "metrics": [
              ["AWS/ApiGateway", "Count", "ApiId", "${HttpApi}", {"label": "requests"}],
              ["AWS/ApiGateway", "5xx", "ApiId", "${HttpApi}", {"label": "5xx"}],
              ["oncue", "Refusals", "Stack", "${AWS::StackName}", {"label": "refusals"}]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Messages", "region": "${AWS::Region}", "stat": "Maximum", "period": 300, "metrics": [
              ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${Queue.QueueName}", {"label": "waiting"}],
              ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${DeadLetterQueue.QueueName}", {"label": "dead"}]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Function errors", "region": "${AWS::Region}", "stat": "Sum", "period": 300, "metrics": [
              ["AWS/Lambda", "Errors", "FunctionName", "${IntakeFunction}", {"label": "intake"}],
              ["AWS/Lambda", "Errors", "FunctionName", "${ApiFunction}", {"label": "api"}],
              ["AWS/Lambda", "Errors", "FunctionName", "${CronFunction}", {"label": "cron"}],
              ["AWS/Lambda", "Errors", "FunctionName", "${WorkerFunction}", {"label": "worker"}],
              ["AWS/Lambda", "Errors", "FunctionName", "${ShellFunction}", {"label": "shell"}]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Function throttles", "region": "${AWS::Region}", "stat": "Sum", "period": 300, "metrics": [
              ["AWS/Lambda", "Throttles", "FunctionName", "${IntakeFunction}", {"label": "intake"}],
              ["AWS/Lambda", "Throttles", "FunctionName", "${ApiFunction}", {"label": "api"}],
              ["AWS/Lambda", "Throttles", "FunctionName", "${CronFunction}", {"label": "cron"}],
              ["AWS/Lambda", "Throttles", "FunctionName", "${WorkerFunction}", {"label": "worker"}],
              ["AWS/Lambda", "Throttles", "FunctionName", "${ShellFunction}", {"label": "shell"}]]}}
        ]}

Outputs:
  WorkerRoleArn:
    Description: The role that the roles of aws connections must trust
    Value: !GetAtt WorkerRole.Arn
  Url:
    Description: The base URL of webhooks and the API
    Value: !GetAtt HttpApi.ApiEndpoint
  SocketUrl:
    Description: The URL of the WebSocket API
    Value: !Sub ${SocketApi.ApiEndpoint}/${SocketStage}
  TableName:
    Description: The table of runs, which outlives the stack
    Value: !If [MakesTable, !Ref Table, !Ref ExistingTable]
  BucketName:
    Description: The bucket of revisions, run files and workspaces, which outlives the stack
    Value: !If [MakesBucket, !Ref Bucket, !Ref ExistingBucket]
  QueueUrl:
    Description: The queue that wakes workers
    Value: !Ref Queue
  DeadLetterQueueUrl:
    Description: Messages that workers failed to handle five times
    Value: !Ref DeadLetterQueue
  CronArn:
    Description: The function that an EventBridge rule targets to drive a schedule
    Value: !GetAtt CronFunction.Arn
